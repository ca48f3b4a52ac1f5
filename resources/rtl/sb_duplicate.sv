// Hands each beat to COPIES streams, and takes the next once all of them have it.
// Cost: about two LUTs and a flip-flop for each copy; the data is only wires.
module sb_duplicate #(
    parameter int WIDTH = 8,
    parameter int COPIES = 2
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [WIDTH-1:0] in_data,
    input  logic in_valid,
    output logic in_ready,
    output logic [COPIES*WIDTH-1:0] out_data,
    output logic [COPIES-1:0] out_valid,
    input  logic [COPIES-1:0] out_ready
);
  logic [COPIES-1:0] sent;

  assign out_data = {COPIES{in_data}};
  assign out_valid = in_valid ? ~sent : '0;
  assign in_ready = &(sent | out_ready);

  always_ff @(posedge clk)
    if (!rst_n) sent <= '0;
    else if (in_valid) sent <= in_ready ? '0 : sent | out_ready;
endmodule
