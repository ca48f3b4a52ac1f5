// PE sums of SIMD products, in LUTs. Each bit of an input's rank meets each of its weight's DIGITS,
// and sb_heap counts the results. Ranks are [SIMD], or [SIMD][PE] if DEPTHWISE. Weights are
// [plane][SIMD][PE]. A negative product comes as the complement of the rank, so a sum exceeds the
// true one by an amount that depends on the weights alone.
// Cost for each bit and digit: 4/3 LUTs, or 2 LUTs and 2 flip-flops for TERNARY digits.
module sb_products #(
    parameter int PE = 2,
    parameter int SIMD = 5,
    parameter bit DEPTHWISE = 0,
    parameter int IN_BITS = 4,
    parameter bit CONSTANT = 0,  // the weights never change, so a product bit needs no logic
    parameter int FORM = 1,
    parameter int DIGITS = 4,
    parameter int PLANES = 4,
    parameter int SUM_BITS = 11
) (
    input  logic clk,
    input  logic rst_n,
    input  logic advance,
    input  logic in_valid,
    input  logic [(DEPTHWISE ? PE : 1)*SIMD*IN_BITS-1:0] ranks,
    input  logic [PLANES*SIMD*PE-1:0] weights,
    output logic out_valid,
    output logic [PE*SUM_BITS-1:0] sums
);
  // The values of FORM. Digits are 0 or 1; the same with the top one negative; -1 or +1, stored as
  // 0 or 1; or -1, 0 or +1, with a plane for the positive ones and then one for the negative.
  localparam int UNSIGNED = 0, SIGNED = 1, BIPOLAR = 2, TERNARY = 3;
  localparam int PLANE = SIMD * PE;

  if (FORM < UNSIGNED || FORM > TERNARY || PLANES != (FORM == TERNARY ? 2 : 1) * DIGITS)
  begin : bad_form
    $error("sb_products: FORM must be from 0 to 3, with its number of PLANES");
  end

  // The pairs of a bit and a digit in each column; or, if `summed`, in all the columns before it.
  function automatic logic [32*SUM_BITS+31:0] pairs(input int each, input bit summed);
    int own, total;
    total = 0;
    for (int c = 0; c <= SUM_BITS; c++) begin
      own = (c < DIGITS ? c + 1 : DIGITS) - (c < IN_BITS ? 0 : c - IN_BITS + 1);
      if (own < 0) own = 0;
      pairs[32*c+:32] = each * (summed ? total : own);
      total = total + own;
    end
  endfunction

  localparam logic [32*SUM_BITS+31:0] HEIGHTS = pairs(SIMD, 1'b0), STARTS = pairs(1, 1'b1);
  localparam int PAIRS = STARTS[32*SUM_BITS+:32];
  logic [PAIRS*PLANE-1:0] results, bits;
  logic has_bits, unused_high_bits;

  assign unused_high_bits = &{1'b0, ranks, weights};

  for (genvar i = 0; i < IN_BITS && i < SUM_BITS; i++) begin : rank_bit
    logic [PLANE-1:0] x;

    always_comb
      if (DEPTHWISE) for (int n = 0; n < PLANE; n++) x[n] = ranks[n*IN_BITS+i];
      else for (int k = 0; k < SIMD; k++) x[k*PE+:PE] = {PE{ranks[k*IN_BITS+i]}};

    for (genvar d = 0; d < DIGITS && i + d < SUM_BITS; d++) begin : digit
      localparam int PLACE = STARTS[32*(i+d)+:32] + (i + d < IN_BITS ? d : IN_BITS - 1 - i);
      logic [PLANE-1:0] w, product;

      assign w = weights[d*PLANE+:PLANE];
      assign results[PLACE*PLANE+:PLANE] = product;
      if (FORM == TERNARY) begin : ternary
        assign product = x & w | ~x & weights[(DIGITS+d)*PLANE+:PLANE];
      end else begin : binary
        assign product =
            FORM == BIPOLAR ? ~(x ^ w) : FORM == SIGNED && d == DIGITS - 1 ? ~(x & w) : x & w;
      end
    end
  end

  // A ternary bit follows from three signals, too many to share a LUT with its counter. Without a
  // register between the two, tools try all the same, and take a sixth more LUTs. Ranks of one bit
  // go without: with their weights' registers, they would need two flip-flops for every LUT.
  if (FORM == TERNARY && !CONSTANT && IN_BITS > 1) begin : registered
    always_ff @(posedge clk) begin
      if (advance && in_valid) bits <= results;
      if (!rst_n) has_bits <= 1'b0;
      else if (advance) has_bits <= in_valid;
    end
  end else begin : direct
    assign {has_bits, bits} = {in_valid, results};
  end

  sb_heap #(
      .PE(PE), .COLUMNS(SUM_BITS), .HEIGHTS(HEIGHTS[32*SUM_BITS-1:0]), .COUNT(PAIRS * SIMD),
      .PAIRED(FORM != TERNARY)
  ) summing (.clk, .rst_n, .advance, .in_valid(has_bits), .bits, .out_valid, .sums);
endmodule
