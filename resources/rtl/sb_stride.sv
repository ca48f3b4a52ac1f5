// Walks along an axis of LENGTH places, and marks place FIRST and every STRIDE-th after it.
// Cost: two counters.
module sb_stride #(
    parameter int LENGTH = 8,
    parameter int FIRST = 0,
    parameter int STRIDE = 2
) (
    input  logic clk,
    input  logic rst_n,
    input  logic step,
    output logic marked,
    output logic last
);
  localparam int BITS = $clog2(FIRST + STRIDE + 1);

  logic [BITS-1:0] distance;  // to the next marked place

  assign marked = distance == '0;

  sb_period #(.COUNT(LENGTH)) places (.clk, .rst_n, .step, .last);

  always_ff @(posedge clk)
    if (!rst_n || (step && last)) distance <= BITS'(FIRST);
    else if (step) distance <= marked ? BITS'(STRIDE - 1) : distance - 1'b1;
endmodule
