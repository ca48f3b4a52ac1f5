// Marks the last of every COUNT steps.
// Cost: that of sb_counter.
module sb_period #(
    parameter int COUNT = 4
) (
    input  logic clk,
    input  logic rst_n,
    input  logic step,
    output logic last
);
  logic [(COUNT > 1 ? $clog2(COUNT) : 1)-1:0] unused_value;

  sb_counter #(.COUNT(COUNT)) counter (.clk, .rst_n, .step, .value(unused_value), .last);
endmodule
