// PE sums of SIMD products, in DSP slices. A slice multiplies one rank by the weights of LANES
// lanes, which stand side by side in its 25-bit port. Ranks are as in sb_products. Weights are
// [SIMD][PE], each as its distance from the lowest code.
//
// The fields are one bit narrower than a product, which lets four 4-bit weights share a port. So
// a product's top bit meets the lowest of the next, which an AND gate knows and takes out again.
// The slice's adder keeps every field positive. As in sb_products, a sum exceeds the true one:
// for each product by 1 and, with signed weights, by the top rank times half the weights' range.
// Cost: SIMD slices for every LANES lanes, and about IN_BITS+WEIGHT_BITS+2 LUTs for a product.
module sb_multipliers #(
    parameter int PE = 2,
    parameter int SIMD = 5,
    parameter int LANES = 2,
    parameter bit DEPTHWISE = 0,
    parameter int IN_BITS = 4,
    parameter int WEIGHT_BITS = 4,
    parameter bit WEIGHT_SIGNED = 1,
    parameter int SUM_BITS = 11
) (
    input  logic clk,
    input  logic rst_n,
    input  logic advance,
    input  logic in_valid,
    input  logic [(DEPTHWISE ? PE : 1)*SIMD*IN_BITS-1:0] ranks,
    input  logic [SIMD*PE*WEIGHT_BITS-1:0] weights,
    output logic out_valid,
    output logic [PE*SUM_BITS-1:0] sums
);
  localparam int FIELD = IN_BITS + WEIGHT_BITS - 1;
  // Tools give a small multiplier no slice, so idle fields with a weight of 1 widen it.
  localparam int LEAST_FIELDS = (FIELD + 9) / FIELD;
  localparam int FIELDS = LANES > LEAST_FIELDS ? LANES : LEAST_FIELDS;
  localparam int ROW_BITS = (FIELDS - 1) * FIELD + WEIGHT_BITS;
  localparam int BITS = FIELDS * FIELD + 1;
  localparam int SLICES = (PE + LANES - 1) / LANES;  // for each rank
  localparam int PLANE = SIMD * PE;
  localparam int PLANES = FIELD + 1 < SUM_BITS ? FIELD + 1 : SUM_BITS;

  if (WEIGHT_BITS < 2 || ROW_BITS > 25 || (DEPTHWISE && LANES > 1)) begin : bad_lanes
    $error("sb_multipliers: LANES weights of 2 bits or more must fit 25 bits, and share a rank");
  end

  function automatic logic [32*SUM_BITS-1:0] column_heights(input int each);
    for (int c = 0; c < SUM_BITS; c++)
      column_heights[32*c+:32] = c == 0 ? 2 * each : c < PLANES ? each : 0;
  endfunction

  logic [SIMD*SLICES*BITS-1:0] results;
  logic [PLANE-1:0] odd;  // the lowest bit of each product
  logic [(PLANES+1)*PLANE-1:0] bits;
  logic holds;

  always_ff @(posedge clk)
    if (!rst_n) holds <= 1'b0;
    else if (advance) holds <= in_valid;

  // Field FIELDS-1-j of a slice serves its lane j.
  always_ff @(posedge clk)
    if (advance && in_valid)
      for (int n = 0; n < SIMD * SLICES; n++) begin : slice
        logic [IN_BITS-1:0] rank;
        logic [ROW_BITS-1:0] row;
        logic [BITS-1:0] lift;
        (* use_dsp = "yes" *) logic signed [BITS-1:0] product;
        rank = ranks[(DEPTHWISE ? n : n / SLICES)*IN_BITS+:IN_BITS];
        row = '0;
        lift = '0;
        for (int j = 0; j < FIELDS; j++)
          if (j < LANES && n % SLICES * LANES + j < PE) begin
            row[(FIELDS-1-j)*FIELD+:WEIGHT_BITS] =
                weights[(n/SLICES*PE+n%SLICES*LANES+j)*WEIGHT_BITS+:WEIGHT_BITS];
            if (WEIGHT_SIGNED) lift[(FIELDS-j)*FIELD-1-:IN_BITS] = ~rank | {IN_BITS{j == 0}};
            else if (j == 0) lift[FIELDS*FIELD-1-:IN_BITS] = rank;
            odd[n/SLICES*PE+n%SLICES*LANES+j] <= rank[0] && row[(FIELDS-1-j)*FIELD];
          end else row[(FIELDS-1-j)*FIELD] = 1'b1;
        row[ROW_BITS-1] = !row[ROW_BITS-1];  // the port is signed
        product = $signed(row) * $signed({1'b0, rank});
        results[n*BITS+:BITS] <= product + $signed(lift);
      end

  // A field still holds the top bit of the field below, so the heap gets that bit's complement.
  always_comb
    for (int n = 0; n < PLANE; n++) begin : unpacking
      logic [FIELD:0] field;
      field = results[(n/PE*SLICES+n%PE/LANES)*BITS+(FIELDS-1-n%PE%LANES)*FIELD+:FIELD+1];
      bits[n] = field[0] == odd[n];
      if (n % PE % LANES > 0) field[FIELD] = field[FIELD] ^ odd[n>0?n-1:0];
      for (int b = 0; b < PLANES; b++) bits[(b+1)*PLANE+n] = field[b];
    end

  sb_heap #(
      .PE(PE), .COLUMNS(SUM_BITS), .HEIGHTS(column_heights(SIMD)), .COUNT((PLANES + 1) * SIMD)
  ) summing (.clk, .rst_n, .advance, .in_valid(holds), .bits, .out_valid, .sums);
endmodule
