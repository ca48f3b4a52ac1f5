// Holds DEPTH beats, at least 2. No combinational path runs through it, in either direction.
// In LUTs, a beat can leave in the cycle after it came. With BLOCK it takes three cycles, and
// the two registers behind the memory hold a beat each.
// Cost: the memory, and about four LUTs for each bit of its address.
module sb_fifo #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 2,
    parameter bit BLOCK = DEPTH > 64,
    parameter bit ULTRA = 0,  // its blocks are UltraRAM
    parameter bit SPARE = 0  // it stands where it serves nothing at the least depth, and is then wires
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [WIDTH-1:0] in_data,
    input  logic in_valid,
    output logic in_ready,
    output logic [WIDTH-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  if (DEPTH < 2) begin : bad_depth
    $error("sb_fifo: DEPTH must be at least 2");
  end

  localparam int BITS = $clog2(DEPTH);

  logic [BITS-1:0] head, tail, fill;  // `fill` wraps if DEPTH is a power of two
  logic push, pop, has_beats, has_room, unused_head, unused_tail;

  assign push = in_valid && in_ready;

  sb_counter #(.COUNT(DEPTH)) heads (.clk, .rst_n, .step(pop), .value(head), .last(unused_head));
  sb_counter #(.COUNT(DEPTH)) tails (.clk, .rst_n, .step(push), .value(tail), .last(unused_tail));

  always_ff @(posedge clk)
    if (!rst_n) {fill, has_beats, has_room} <= {BITS'(0), 2'b01};
    else if (push != pop) begin
      fill <= push ? fill + 1'b1 : fill - 1'b1;
      has_beats <= push || fill != BITS'(1);
      has_room <= pop || fill != BITS'(DEPTH - 1);
    end

  if (SPARE && DEPTH == 2) begin : wires
    logic unused_state;

    assign {out_data, out_valid, in_ready, pop} = {in_data, in_valid, out_ready, push};
    assign unused_state = &{1'b0, head, tail, has_beats, has_room};
  end else if (BLOCK) begin : block_ram
    logic [WIDTH-1:0] word;
    logic advance, has_word;

    assign advance = !out_valid || out_ready;
    assign {pop, in_ready} = {has_beats && advance, has_room};

    sb_ram #(.WIDTH(WIDTH), .DEPTH(DEPTH), .BLOCK(1'b1), .ULTRA(ULTRA)) ram (
        .clk, .write(push), .write_address(tail), .written(in_data),
        .read(pop), .read_address(head), .word
    );

    always_ff @(posedge clk) begin
      if (advance) out_data <= word;
      if (!rst_n) {out_valid, has_word} <= '0;
      else if (advance) {out_valid, has_word} <= {has_word, has_beats};
    end
  end else begin : luts
    (* ram_style = "distributed" *) logic [WIDTH-1:0] words[0:DEPTH-1];

    assign {out_data, out_valid, in_ready} = {words[head], has_beats, has_room};
    assign pop = has_beats && out_ready;

    always_ff @(posedge clk) if (push) words[tail] <= in_data;
  end
endmodule
