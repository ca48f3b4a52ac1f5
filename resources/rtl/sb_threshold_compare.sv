// Counts the thresholds reached by comparing with all of them at once.
// The file STEM.mem has a word of [PE][STEPS] thresholds for each group of channels.
// Cost: the memory, and a comparator for each threshold of a word.
module sb_threshold_compare #(
    parameter int PE = 2,
    parameter int GROUPS = 2,
    parameter int BITS = 8,
    parameter int STEPS = 3,
    parameter bit BLOCK = 0,
    parameter int BANKS = 1,
    parameter STEM = ""
) (
    input  logic clk,
    input  logic rst_n,
    input  logic advance,
    input  logic in_valid,
    input  logic [PE*BITS-1:0] ranks,
    output logic out_valid,
    output logic [PE*$clog2(STEPS+1)-1:0] counts
);
  localparam int COUNT_BITS = $clog2(STEPS + 1);

  logic [(GROUPS > 1 ? $clog2(GROUPS) : 1)-1:0] group;
  logic [PE*STEPS*(BITS+1)-1:0] thresholds;
  logic [PE*BITS-1:0] compared;
  logic [PE*STEPS-1:0] reached;
  logic has_thresholds, unused_last;

  sb_counter #(.COUNT(GROUPS)) groups (
      .clk, .rst_n, .step(advance && in_valid), .value(group), .last(unused_last)
  );
  sb_table_read #(
      .WIDTH(PE * STEPS * (BITS + 1)), .DEPTH(GROUPS), .CARRIED(PE * BITS), .BLOCK(BLOCK),
      .BANKS(BANKS), .FILE({STEM, ".mem"})
  ) lookup (
      .clk, .rst_n, .advance, .in_valid, .address(group), .in_data(ranks),
      .out_valid(has_thresholds), .word(thresholds), .out_data(compared)
  );

  always_ff @(posedge clk) begin
    if (advance && has_thresholds)
      for (int i = 0; i < PE * STEPS; i++)
        reached[i] <= {1'b0, compared[(i/STEPS)*BITS+:BITS]} >= thresholds[i*(BITS+1)+:BITS+1];
    if (!rst_n) out_valid <= 1'b0;
    else if (advance) out_valid <= has_thresholds;
  end

  // The thresholds rise, so the last one reached gives the count.
  always_comb begin
    counts = '0;
    for (int i = 0; i < PE * STEPS; i++)
      if (reached[i]) counts[(i/STEPS)*COUNT_BITS+:COUNT_BITS] = COUNT_BITS'(i % STEPS + 1);
  end
endmodule
