// Gives BIAS plus the number of its channel's STEPS thresholds that each element reaches.
// Elements are compared by rank: their distance from the lowest code. A threshold is the lowest
// rank that reaches it, in IN_BITS+1 bits, so that it can also be out of reach.
// Cost: that of sb_threshold_search if SEARCH, and else that of sb_threshold_compare.
module sb_thresholding #(
    parameter int PE = 2,
    parameter int GROUPS = 2,  // beats in a vector of all channels
    parameter int IN_BITS = 8,
    parameter bit IN_SIGNED = 1,
    parameter int STEPS = 3,
    parameter int BIAS = 0,
    parameter int OUT_BITS = 2,
    parameter bit SEARCH = 0,
    parameter int FIRST_BLOCK = 99,  // the first round whose memories are block RAM
    parameter THRESHOLD_BANKS = 32'd1,  // of each round's memories, in 32 bits for each
    parameter THRESHOLD_STEM = ""  // how the names of the memory files begin
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [PE*IN_BITS-1:0] in_data,
    input  logic in_valid,
    output logic in_ready,
    output logic [PE*OUT_BITS-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  localparam int COUNT_BITS = $clog2(STEPS + 1);
  localparam logic [IN_BITS-1:0] SIGN = IN_BITS'(IN_SIGNED) << (IN_BITS - 1);

  logic [PE*IN_BITS-1:0] ranks;
  logic [PE*COUNT_BITS-1:0] counts;

  assign ranks = in_data ^ {PE{SIGN}};
  assign in_ready = !out_valid || out_ready;

  if (SEARCH) begin : searching
    sb_threshold_search #(
        .PE(PE), .GROUPS(GROUPS), .BITS(IN_BITS), .ROUNDS(COUNT_BITS), .FIRST_BLOCK(FIRST_BLOCK),
        .BANKS(THRESHOLD_BANKS), .STEM(THRESHOLD_STEM)
    ) search (.clk, .rst_n, .advance(in_ready), .in_valid, .ranks, .out_valid, .counts);
  end else begin : comparing
    sb_threshold_compare #(
        .PE(PE), .GROUPS(GROUPS), .BITS(IN_BITS), .STEPS(STEPS), .BLOCK(FIRST_BLOCK == 0),
        .BANKS(THRESHOLD_BANKS), .STEM(THRESHOLD_STEM)
    ) compare (.clk, .rst_n, .advance(in_ready), .in_valid, .ranks, .out_valid, .counts);
  end

  always_comb
    for (int lane = 0; lane < PE; lane++)
      out_data[lane*OUT_BITS+:OUT_BITS] =
          OUT_BITS'(counts[lane*COUNT_BITS+:COUNT_BITS]) + OUT_BITS'(BIAS);
endmodule
