// Splits each beat into RATIO beats, the lowest bits first. If it PAUSES for a cycle after each,
// `in_ready` comes straight from a flip-flop.
// Cost: a LUT and a flip-flop for each bit of the input.
module sb_narrow #(
    parameter int WIDTH = 8,
    parameter int RATIO = 2,
    parameter bit PAUSES = 0
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [RATIO*WIDTH-1:0] in_data,
    input  logic in_valid,
    output logic in_ready,
    output logic [WIDTH-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  logic [RATIO*WIDTH-1:0] rest;
  logic step, last;

  assign step = out_valid && out_ready;
  assign in_ready = !out_valid || (!PAUSES && out_ready && last);
  assign out_data = rest[WIDTH-1:0];

  sb_period #(.COUNT(RATIO)) parts (.clk, .rst_n, .step, .last);

  always_ff @(posedge clk) begin
    if (in_valid && in_ready) rest <= in_data;
    else if (step) rest <= rest >> WIDTH;
    if (!rst_n) out_valid <= 1'b0;
    else if (in_ready || (step && last)) out_valid <= in_valid && in_ready;
  end
endmodule
