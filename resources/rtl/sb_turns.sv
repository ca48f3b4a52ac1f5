// Gives the turn to STREAMS streams in order. A round has ROUND steps, and ENDS holds the step
// before which each stream's turn ends, in 32 bits for each, the first stream's lowest.
// Cost: a counter, and a LUT or two for each stream.
module sb_turns #(
    parameter int STREAMS = 2,
    parameter int ROUND = 5,
    parameter logic [32*STREAMS-1:0] ENDS = {32'd5, 32'd2}
) (
    input  logic clk,
    input  logic rst_n,
    input  logic step,
    output logic [STREAMS-1:0] turn
);
  localparam int BITS = ROUND > 1 ? $clog2(ROUND) : 1;

  logic [BITS-1:0] place;
  logic [STREAMS-1:0] ending;
  logic unused_last;

  sb_counter #(.COUNT(ROUND)) places (.clk, .rst_n, .step, .value(place), .last(unused_last));

  for (genvar n = 0; n < STREAMS; n++) begin : stream
    assign ending[n] = place == BITS'(ENDS[32*n+:32] - 1);
  end

  always_ff @(posedge clk)
    if (!rst_n) turn <= STREAMS'(1);
    else if (step && |ending) turn <= turn << 1 | turn >> (STREAMS - 1);
endmodule
