// Sums a heap of bits in each of PE lanes. Column c has HEIGHTS[32*c+:32] bits, each worth 2**c.
// `bits` is ordered [column][bit][lane], so that one operation on a slice serves all lanes.
// Each level replaces six bits of a column by their count, in three LUTs, and three by two.
// Once no column has more than three, a carry chain adds the rows. Sums wrap at COLUMNS bits.
// Cost: about one LUT and one flip-flop for each bit of the heap. If PAIRED, each bit is a
// function of two signals, and a first level without registers takes those in: 4/3 LUTs a bit.
module sb_heap #(
    parameter int PE = 2,
    parameter int COLUMNS = 5,
    parameter logic [32*COLUMNS-1:0] HEIGHTS = (32 * COLUMNS)'({32'd3, 32'd14}),
    parameter int COUNT = 17,  // all heights together
    parameter bit PAIRED = 0
) (
    input  logic clk,
    input  logic rst_n,
    input  logic advance,
    input  logic in_valid,
    input  logic [COUNT*PE-1:0] bits,
    output logic out_valid,
    output logic [PE*COLUMNS-1:0] sums
);
  localparam int ROWS = 3, MOST_LEVELS = 24;
  localparam int LIST = 32 * COLUMNS;

  // The heights at every level, the first in the lowest bits, and the number of levels on top.
  // Five bits that are left over still pay for a counter of six.
  function automatic logic [LIST*MOST_LEVELS+31:0] plan(input logic [LIST-1:0] first);
    logic [LIST-1:0] heights;
    int h, sixes, rest, twos, fours, later_fours, tallest, n;
    plan = 0;
    heights = first;
    tallest = ROWS + 1;
    for (n = 0; tallest > ROWS; n++) begin
      plan[LIST*n+:LIST] = heights;
      twos = 0;
      fours = 0;
      later_fours = 0;
      tallest = 0;
      for (int c = 0; c < COLUMNS; c++) begin
        h = heights[32*c+:32];
        if (h > tallest) tallest = h;
        sixes = PAIRED && n == 0 ? 0 : (h + 1) / 6;
        rest = h > 6 * sixes ? h - 6 * sixes : 0;
        heights[32*c+:32] = sixes + rest / 3 + rest % 3 + twos + fours;
        twos = sixes + rest / 3;
        fours = later_fours;
        later_fours = sixes;
      end
    end
    plan[LIST*MOST_LEVELS+:32] = n - 1;
  endfunction

  // Where each column begins in `bits`, and on top where the last one ends.
  function automatic logic [LIST+31:0] starts_of(input logic [LIST-1:0] heights);
    starts_of = 0;
    for (int c = 0; c < COLUMNS; c++) starts_of[32*c+32+:32] = starts_of[32*c+:32] + heights[32*c+:32];
  endfunction

  localparam logic [LIST*MOST_LEVELS+31:0] PLAN = plan(HEIGHTS);
  localparam logic [LIST+31:0] STARTS = starts_of(HEIGHTS);
  localparam int LEVELS = PLAN[LIST*MOST_LEVELS+:32];
  localparam int SKIPPED = PAIRED && LEVELS > 1 ? 1 : 0;
  localparam int STAGES = LEVELS - SKIPPED + 1;

  if (STARTS[LIST+:32] != COUNT) begin : bad_count
    $error("sb_heap: COUNT must be the sum of HEIGHTS");
  end

  logic [STAGES:1] holds;
  logic [STAGES-1:0] moves;  // a beat enters this stage

  assign moves = advance ? STAGES'({holds, in_valid}) : '0;
  assign out_valid = holds[STAGES];

  always_ff @(posedge clk)
    if (!rst_n) holds <= '0;
    else if (advance) holds <= moves;

  // A column has its own counts' ones and leftovers, then the twos and fours from the two below.
  for (genvar n = 0; n <= LEVELS; n++) begin : level
    localparam logic [LIST-1:0] OWN = PLAN[LIST*n+:LIST];
    localparam logic [LIST+31:0] OLD = {PLAN[LIST*(n>0?n-1:0)+:LIST], 32'd0};  // from column -1
    localparam bit HAS_SIXES = !PAIRED || n > 1;

    for (genvar c = 0; c < COLUMNS; c++) begin : column
      localparam int HEIGHT = OWN[32*c+:32], WAS = OLD[32*c+32+:32], BELOW = OLD[32*c+:32];
      localparam int SIXES = HAS_SIXES ? (WAS + 1) / 6 : 0;
      localparam int REST = WAS > 6 * SIXES ? WAS - 6 * SIXES : 0;
      localparam int THREES = REST / 3, KEPT = SIXES + THREES + REST % 3;
      localparam int TWOS = HAS_SIXES ? (BELOW + 3) / 6 : BELOW / 3;
      localparam int FOURS = HEIGHT - KEPT - TWOS, START = STARTS[32*c+:32];
      logic [(HEIGHT > 0 ? HEIGHT : 1)*PE-1:0] heap;

      if (HEIGHT == 0) begin : empty
        logic unused_heap;

        assign heap = '0;
        assign unused_heap = |heap;
      end else if (n == 0) begin : given
        assign heap = bits[START*PE+:HEIGHT*PE];
      end
      if (n > 0 && WAS > 0) begin : filled
        logic [(SIXES+THREES > 0 ? SIXES + THREES : 1)*PE-1:0] twos;
        logic [(SIXES > 0 ? SIXES : 1)*PE-1:0] fours;
        logic unused_carries;

        sb_counters #(
            .PE(PE), .HEIGHT(WAS), .SIXES(SIXES), .THREES(THREES), .KEPT(KEPT),
            .REGISTERED(n > SKIPPED)
        ) counters (
            .clk, .step(moves[n>SKIPPED?n-SKIPPED-1:0]), .bits(level[n-1].column[c].heap),
            .ones(heap[0+:KEPT*PE]), .twos, .fours
        );
        assign unused_carries = &{1'b0, twos, fours};
      end
      if (n > 0 && TWOS > 0) begin : from_below
        assign heap[KEPT*PE+:TWOS*PE] = column[c-1].filled.twos;
      end
      if (n > 0 && FOURS > 0) begin : from_further
        assign heap[(KEPT+TWOS)*PE+:FOURS*PE] = column[c-2].filled.fours;
      end
    end
  end

  (* mem2reg *) logic [ROWS*PE-1:0] rows[0:COLUMNS-1];

  for (genvar c = 0; c < COLUMNS; c++) begin : evened
    assign rows[c] = (ROWS * PE)'(level[LEVELS].column[c].heap);
  end

  always_ff @(posedge clk)
    if (moves[STAGES-1])
      for (int lane = 0; lane < PE; lane++) begin : adding
        logic [COLUMNS-1:0] x, y, z;
        for (int c = 0; c < COLUMNS; c++)
          {z[c], y[c], x[c]} = {rows[c][2*PE+lane], rows[c][PE+lane], rows[c][lane]};
        sums[lane*COLUMNS+:COLUMNS] <= (x ^ y ^ z) + ((x & y | x & z | y & z) << 1);
      end
endmodule
