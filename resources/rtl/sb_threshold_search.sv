// Counts the thresholds reached by a binary search. Each round reads one threshold, compares, and
// settles one bit of the count. Each lane has a memory for each round, in the file STEM_LLLL_RR.mem
// (lane and round in decimal), addressed by the group and the bits so far. The memories double
// from round to round, and those from FIRST_BLOCK on are block RAM.
// Cost: the memories, and a comparator for each lane and round.
module sb_threshold_search #(
    parameter int PE = 2,
    parameter int GROUPS = 2,
    parameter int BITS = 8,
    parameter int ROUNDS = 5,
    parameter int FIRST_BLOCK = ROUNDS,
    parameter logic [32*ROUNDS-1:0] BANKS = {ROUNDS{32'd1}},  // for each round
    parameter STEM = ""
) (
    input  logic clk,
    input  logic rst_n,
    input  logic advance,
    input  logic in_valid,
    input  logic [PE*BITS-1:0] ranks,
    output logic out_valid,
    output logic [PE*ROUNDS-1:0] counts
);
  if (PE > 10000) begin : bad_pe
    $error("sb_threshold_search: PE must be at most 10000, for the names of the files");
  end

  localparam int GROUP_BITS = GROUPS > 1 ? $clog2(GROUPS) : 1;

  function automatic logic [15:0] two_digits(input int number);
    two_digits = {8'(48 + number / 10 % 10), 8'(48 + number % 10)};
  endfunction

  for (genvar r = 0; r < ROUNDS; r++) begin : round
    localparam int DEPTH = GROUPS << r;
    localparam int ADDRESS_BITS = DEPTH > 1 ? $clog2(DEPTH) : 1;
    logic [GROUP_BITS-1:0] group;
    logic [PE*BITS-1:0] ranks_in, ranks_read;
    logic [PE*ROUNDS-1:0] found_in, found_read, found;
    logic [PE*(BITS+1)-1:0] thresholds;
    logic [PE-1:0] has_thresholds;
    logic arrives, is_done, unused_last, unused_lanes;

    assign unused_lanes = &{1'b0, has_thresholds};

    sb_counter #(.COUNT(GROUPS)) groups (
        .clk, .rst_n, .step(advance && arrives), .value(group), .last(unused_last)
    );

    if (r == 0) begin : opening
      assign {arrives, ranks_in, found_in} = {in_valid, ranks, (PE * ROUNDS)'(0)};
    end else begin : continuing
      assign {arrives, found_in} = {round[r-1].is_done, round[r-1].found};
      always_ff @(posedge clk)
        if (advance && round[r-1].has_thresholds[0]) ranks_in <= round[r-1].ranks_read;
    end

    for (genvar n = 0; n < PE; n++) begin : lane
      localparam FILE = {STEM, "_", two_digits(n / 100), two_digits(n), "_", two_digits(r), ".mem"};
      logic [ADDRESS_BITS-1:0] address;

      assign address = (ADDRESS_BITS'(group) << r) | ADDRESS_BITS'(found_in[n*ROUNDS+:ROUNDS]);

      sb_table_read #(
          .WIDTH(BITS + 1), .DEPTH(DEPTH), .CARRIED(BITS + ROUNDS), .BLOCK(r >= FIRST_BLOCK),
          .BANKS(BANKS[32*r+:32]), .FILE(FILE)
      ) lookup (
          .clk, .rst_n, .advance, .in_valid(arrives), .address,
          .in_data({ranks_in[n*BITS+:BITS], found_in[n*ROUNDS+:ROUNDS]}),
          .out_valid(has_thresholds[n]), .word(thresholds[n*(BITS+1)+:BITS+1]),
          .out_data({ranks_read[n*BITS+:BITS], found_read[n*ROUNDS+:ROUNDS]})
      );
    end

    always_ff @(posedge clk) begin
      if (advance && has_thresholds[0])
        for (int n = 0; n < PE; n++)
          found[n*ROUNDS+:ROUNDS] <= ROUNDS'({
            found_read[n*ROUNDS+:ROUNDS],
            {1'b0, ranks_read[n*BITS+:BITS]} >= thresholds[n*(BITS+1)+:BITS+1]
          });
      if (!rst_n) is_done <= 1'b0;
      else if (advance) is_done <= has_thresholds[0];
    end
  end
  assign {out_valid, counts} = {round[ROUNDS-1].is_done, round[ROUNDS-1].found};
endmodule
