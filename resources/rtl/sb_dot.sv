// MVAU and VVAU: PE dot products at a time, each over BEATS beats of SIMD terms, for GROUPS groups
// of channels in turn. An MVAU's vector comes once, in a burst, so a FIFO of BEATS words should come
// first. If DEPTHWISE, each lane has inputs of its own, and they come anew for each group.
//
// Inputs count by rank, their distance from the lowest code, and so the totals are never negative.
// A channel's true sum is its total, twice if DOUBLED, plus a constant. With STEPS above 0 that is
// part of its thresholds, and the lanes take turns at UNITS threshold units. Otherwise
// OFFSET_FILE has the constants, a word for each group. WEIGHT_FILE has a word for each beat of each
// group, for sb_multipliers if DSP_LANES is above 0, and else for sb_products.
// Cost: those modules, the memories, and about two LUTs for each bit of each lane's total.
module sb_dot #(
    parameter int PE = 2,
    parameter int SIMD = 5,
    parameter int BEATS = 3,
    parameter int GROUPS = 2,
    parameter bit DEPTHWISE = 0,
    parameter int IN_BITS = 4,
    parameter bit IN_SIGNED = 0,
    parameter bit DOUBLED = 0,
    parameter int FORM = 1,
    parameter int DIGITS = 4,
    parameter int PLANES = 4,
    parameter int DSP_LANES = 0,
    parameter int BEAT_BITS = 11,  // holds the total of one beat
    parameter int TOTAL_BITS = 13,
    parameter bit VECTOR_BLOCK = 0,
    parameter bit WEIGHT_BLOCK = 0,
    parameter int WEIGHT_BANKS = 1,
    parameter int STEPS = 3,
    parameter int UNITS = PE,
    parameter bit SEARCH = 0,
    parameter int FIRST_BLOCK = 99,
    parameter THRESHOLD_BANKS = 32'd1,
    parameter int BIAS = 0,
    parameter int OUT_BITS = 2,
    parameter WEIGHT_FILE = "",
    parameter OFFSET_FILE = "",
    parameter THRESHOLD_STEM = ""
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [(DEPTHWISE ? PE : 1)*SIMD*IN_BITS-1:0] in_data,
    input  logic in_valid,
    output logic in_ready,
    output logic [PE*OUT_BITS-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  if (PE % UNITS != 0 || (UNITS < PE && PE / UNITS >= BEATS)) begin : bad_units
    $error("sb_dot: UNITS must divide PE, into fewer turns than BEATS");
  end

  localparam int INPUTS = (DEPTHWISE ? PE : 1) * SIMD;
  localparam int WORDS = GROUPS * BEATS;
  localparam logic [IN_BITS-1:0] SIGN = IN_BITS'(IN_SIGNED) << (IN_BITS - 1);

  logic [INPUTS*IN_BITS-1:0] again, ranks;
  logic [(WORDS > 1 ? $clog2(WORDS) : 1)-1:0] address;
  logic [PLANES*SIMD*PE-1:0] weights;
  logic [PE*BEAT_BITS-1:0] sums;
  logic [PE*TOTAL_BITS-1:0] totals;
  logic advance, has_input, has_weights, has_sums, has_totals, totals_ready;
  logic first, last, unused_last;

  assign advance = !has_totals || totals_ready;

  sb_replay #(
      .WIDTH(INPUTS * IN_BITS), .BEATS(BEATS), .REPEATS(DEPTHWISE ? 1 : GROUPS), .BLOCK(VECTOR_BLOCK)
  ) replay (
      .clk, .rst_n, .in_data, .in_valid, .in_ready,
      .out_data(again), .out_valid(has_input), .out_ready(advance)
  );
  sb_counter #(.COUNT(WORDS)) words (
      .clk, .rst_n, .step(advance && has_input), .value(address), .last(unused_last)
  );
  sb_table_read #(
      .WIDTH(PLANES * SIMD * PE), .DEPTH(WORDS), .CARRIED(INPUTS * IN_BITS), .BLOCK(WEIGHT_BLOCK),
      .BANKS(WEIGHT_BANKS), .FILE(WEIGHT_FILE)
  ) lookup (
      .clk, .rst_n, .advance, .in_valid(has_input), .address, .in_data(again ^ {INPUTS{SIGN}}),
      .out_valid(has_weights), .word(weights), .out_data(ranks)
  );

  if (DSP_LANES > 0) begin : in_dsps
    sb_multipliers #(
        .PE(PE), .SIMD(SIMD), .LANES(DSP_LANES), .DEPTHWISE(DEPTHWISE), .IN_BITS(IN_BITS),
        .WEIGHT_BITS(PLANES), .WEIGHT_SIGNED(FORM != 0), .SUM_BITS(BEAT_BITS)
    ) products (
        .clk, .rst_n, .advance, .in_valid(has_weights), .ranks, .weights, .out_valid(has_sums), .sums
    );
  end else begin : in_luts
    sb_products #(
        .PE(PE), .SIMD(SIMD), .DEPTHWISE(DEPTHWISE), .IN_BITS(IN_BITS), .CONSTANT(WORDS == 1),
        .FORM(FORM), .DIGITS(DIGITS), .PLANES(PLANES), .SUM_BITS(BEAT_BITS)
    ) products (
        .clk, .rst_n, .advance, .in_valid(has_weights), .ranks, .weights, .out_valid(has_sums), .sums
    );
  end

  sb_period #(.COUNT(BEATS)) beats (.clk, .rst_n, .step(advance && has_sums), .last);

  always_ff @(posedge clk) begin
    if (advance && has_sums)
      for (int lane = 0; lane < PE; lane++)
        totals[lane*TOTAL_BITS+:TOTAL_BITS] <= TOTAL_BITS'(sums[lane*BEAT_BITS+:BEAT_BITS])
            + (first || BEATS == 1 ? '0 : totals[lane*TOTAL_BITS+:TOTAL_BITS]);
    if (!rst_n) {has_totals, first} <= 2'b01;
    else if (advance) begin
      has_totals <= has_sums && last;
      if (has_sums) first <= last;
    end
  end

  if (STEPS > 0) begin : activated
    logic [UNITS*TOTAL_BITS-1:0] turn;
    logic [UNITS*OUT_BITS-1:0] levels;
    logic turn_valid, turn_ready, levels_valid, levels_ready;

    sb_thresholding #(
        .PE(UNITS), .GROUPS(GROUPS * PE / UNITS), .IN_BITS(TOTAL_BITS), .IN_SIGNED(1'b0),
        .STEPS(STEPS), .BIAS(BIAS), .OUT_BITS(OUT_BITS), .SEARCH(SEARCH),
        .FIRST_BLOCK(FIRST_BLOCK), .THRESHOLD_BANKS(THRESHOLD_BANKS), .THRESHOLD_STEM(THRESHOLD_STEM)
    ) thresholding (
        .clk, .rst_n, .in_data(turn), .in_valid(turn_valid), .in_ready(turn_ready),
        .out_data(levels), .out_valid(levels_valid), .out_ready(levels_ready)
    );

    if (UNITS < PE) begin : shared
      sb_narrow #(.WIDTH(UNITS * TOTAL_BITS), .RATIO(PE / UNITS), .PAUSES(1'b1)) turns (
          .clk, .rst_n, .in_data(totals), .in_valid(has_totals), .in_ready(totals_ready),
          .out_data(turn), .out_valid(turn_valid), .out_ready(turn_ready)
      );
      sb_widen #(.WIDTH(UNITS * OUT_BITS), .RATIO(PE / UNITS)) lanes (
          .clk, .rst_n, .in_data(levels), .in_valid(levels_valid), .in_ready(levels_ready),
          .out_data, .out_valid, .out_ready
      );
    end else begin : each_its_own
      assign {turn, turn_valid, totals_ready} = {totals, has_totals, turn_ready};
      assign {out_data, out_valid, levels_ready} = {levels, levels_valid, out_ready};
    end
  end else begin : plain
    localparam int BITS = TOTAL_BITS + (DOUBLED ? 2 : 1);  // of a true sum, with its sign
    logic [PE*BITS-1:0] offsets;

    assign totals_ready = !out_valid || out_ready;

    sb_sequence #(.WIDTH(PE * BITS), .DEPTH(GROUPS), .BLOCK(1'b0), .FILE(OFFSET_FILE)) constants (
        .clk, .rst_n, .step(has_totals && totals_ready), .word(offsets)
    );

    always_ff @(posedge clk) begin
      if (has_totals && totals_ready)
        for (int lane = 0; lane < PE; lane++)
          out_data[lane*OUT_BITS+:OUT_BITS] <= OUT_BITS'($signed(BITS'(
              (BITS'(totals[lane*TOTAL_BITS+:TOTAL_BITS]) << DOUBLED) + offsets[lane*BITS+:BITS]
          )));
      if (!rst_n) out_valid <= 1'b0;
      else if (totals_ready) out_valid <= has_totals;
    end
  end
endmodule
