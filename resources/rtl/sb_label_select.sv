// Gives the indices of the K largest of GROUPS*PE scores, best first; the lowest index wins a tie.
// Each lane ranks its own scores. The rankings are merged while the next vector comes in.
// Cost: two lists of K entries for each lane, with a comparator for each entry.
module sb_label_select #(
    parameter int PE = 2,
    parameter int GROUPS = 5,
    parameter int K = 2,
    parameter int IN_BITS = 8,
    parameter bit IN_SIGNED = 1,
    parameter int OUT_BITS = 4
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [PE*IN_BITS-1:0] in_data,
    input  logic in_valid,
    output logic in_ready,
    output logic [OUT_BITS-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  if (K < 1 || K > GROUPS * PE) begin : bad_k
    $error("sb_label_select: K must be from 1 to GROUPS*PE");
  end

  // An entry is {1, the score's rank, the inverted index}, so that larger is better and 0 is empty.
  localparam int INDEX_BITS = GROUPS * PE > 1 ? $clog2(GROUPS * PE) : 1;
  localparam int BITS = 1 + IN_BITS + INDEX_BITS;
  localparam int LIST = K * BITS;
  localparam logic [IN_BITS-1:0] SIGN = IN_BITS'(IN_SIGNED) << (IN_BITS - 1);

  logic [PE*LIST-1:0] growing, finished;
  logic [BITS-1:0] best;
  logic [INDEX_BITS-1:0] first_index, label;
  logic take, give, last_group, last_label, complete, hand_over;

  function automatic logic [LIST-1:0] inserted(
      input logic [LIST-1:0] list, input logic [BITS-1:0] entry
  );
    logic [BITS-1:0] above;
    above = '1;
    for (int i = 0; i < K; i++) begin
      inserted[i*BITS+:BITS] =
          list[i*BITS+:BITS] > entry ? list[i*BITS+:BITS] : above < entry ? above : entry;
      above = list[i*BITS+:BITS];
    end
  endfunction

  function automatic logic [BITS-1:0] best_head(input logic [PE*LIST-1:0] lists);
    logic [PE*BITS-1:0] heads;
    for (int i = 0; i < PE; i++) heads[i*BITS+:BITS] = lists[i*LIST+:BITS];
    for (int gap = 1; gap < PE; gap = 2 * gap)
      for (int i = 0; i + gap < PE; i = i + 2 * gap)
        if (heads[(i+gap)*BITS+:BITS] > heads[i*BITS+:BITS])
          heads[i*BITS+:BITS] = heads[(i+gap)*BITS+:BITS];
    best_head = heads[BITS-1:0];
  endfunction

  assign give = out_valid && out_ready;
  assign hand_over = complete && (!out_valid || (give && last_label));
  assign in_ready = !complete || hand_over;
  assign take = in_valid && in_ready;
  assign best = best_head(finished);
  assign label = ~best[INDEX_BITS-1:0];
  assign out_data = OUT_BITS'(label);

  sb_period #(.COUNT(GROUPS)) groups (.clk, .rst_n, .step(take), .last(last_group));
  sb_period #(.COUNT(K)) labels (.clk, .rst_n, .step(give), .last(last_label));

  always_ff @(posedge clk)
    for (int lane = 0; lane < PE; lane++) begin
      if (take)
        growing[lane*LIST+:LIST] <= inserted(
            first_index == '0 ? '0 : growing[lane*LIST+:LIST],
            {1'b1, in_data[lane*IN_BITS+:IN_BITS] ^ SIGN, ~(first_index + INDEX_BITS'(lane))}
        );
      if (hand_over) finished[lane*LIST+:LIST] <= growing[lane*LIST+:LIST];
      else if (give && finished[lane*LIST+:BITS] == best)
        finished[lane*LIST+:LIST] <= finished[lane*LIST+:LIST] >> BITS;
    end

  always_ff @(posedge clk)
    if (!rst_n) begin
      first_index <= '0;
      {complete, out_valid} <= '0;
    end else begin
      if (take) first_index <= last_group ? '0 : first_index + INDEX_BITS'(PE);
      if (in_ready) complete <= take && last_group;
      if (hand_over || (give && last_label)) out_valid <= hand_over;
    end
endmodule
