// Joins every RATIO beats into one, the first in the lowest bits.
// Cost: a flip-flop for each bit of the output.
module sb_widen #(
    parameter int WIDTH = 8,
    parameter int RATIO = 2
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [WIDTH-1:0] in_data,
    input  logic in_valid,
    output logic in_ready,
    output logic [RATIO*WIDTH-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  if (RATIO < 2) begin : bad_ratio
    $error("sb_widen: RATIO must be at least 2");
  end

  logic step, last;

  assign in_ready = !out_valid || out_ready;
  assign step = in_valid && in_ready;

  sb_period #(.COUNT(RATIO)) parts (.clk, .rst_n, .step, .last);

  always_ff @(posedge clk) begin
    if (step) out_data <= {in_data, out_data[RATIO*WIDTH-1:WIDTH]};
    if (!rst_n) out_valid <= 1'b0;
    else if (in_ready) out_valid <= step && last;
  end
endmodule
