// Joins one beat of each of STREAMS streams into a beat of WIDTH bits, the first stream lowest.
// Cost: a flip-flop for each bit of a beat.
module sb_concat #(
    parameter int WIDTH = 8,
    parameter int STREAMS = 2
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [WIDTH-1:0] in_data,
    input  logic [STREAMS-1:0] in_valid,
    output logic [STREAMS-1:0] in_ready,
    output logic [WIDTH-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  logic advance, step;

  assign advance = !out_valid || out_ready;
  assign step = advance && &in_valid;
  assign in_ready = {STREAMS{step}};

  always_ff @(posedge clk) begin
    if (step) out_data <= in_data;
    if (!rst_n) out_valid <= 1'b0;
    else if (advance) out_valid <= step;
  end
endmodule
