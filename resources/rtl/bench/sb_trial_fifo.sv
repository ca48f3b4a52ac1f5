// For sizing only: the timing of an sb_fifo without its data, so that the arithmetic drops out of
// the simulator. Its depth is given when the simulator starts, as +depthINDEX=N.
module sb_trial_fifo #(
    parameter int WIDTH = 8,
    parameter int INDEX = 0,
    parameter bit SPARE = 0  // as in sb_fifo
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
  int depth, fill;
  logic unused_data;

  initial if (!$value$plusargs($sformatf("depth%0d=%%d", INDEX), depth)) depth = 2;

  assign unused_data = |in_data;
  assign out_data = '0;
  assign in_ready = SPARE && depth == 2 ? out_ready : fill != depth;
  assign out_valid = SPARE && depth == 2 ? in_valid : fill != 0;

  always_ff @(posedge clk)
    fill <= rst_n ? fill + int'(in_valid && in_ready) - int'(out_valid && out_ready) : 0;
endmodule
