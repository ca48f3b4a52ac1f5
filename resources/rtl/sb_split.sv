// Deals the beats of a stream out to STREAMS streams. sb_turns explains the other parameters.
// Cost: sb_turns; the data is only wires.
module sb_split #(
    parameter int WIDTH = 8,
    parameter int STREAMS = 2,
    parameter int ROUND = 5,
    parameter logic [32*STREAMS-1:0] ENDS = {32'd5, 32'd2}
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [WIDTH-1:0] in_data,
    input  logic in_valid,
    output logic in_ready,
    output logic [STREAMS*WIDTH-1:0] out_data,
    output logic [STREAMS-1:0] out_valid,
    input  logic [STREAMS-1:0] out_ready
);
  logic [STREAMS-1:0] turn;

  assign out_data = {STREAMS{in_data}};
  assign out_valid = in_valid ? turn : '0;
  assign in_ready = |(turn & out_ready);

  sb_turns #(.STREAMS(STREAMS), .ROUND(ROUND), .ENDS(ENDS)) turns (
      .clk, .rst_n, .step(in_valid && in_ready), .turn
  );
endmodule
