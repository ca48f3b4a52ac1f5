// Combines two streams, element by element. Stream A is in the lower bits of each input port.
// Cost: in each lane a LUT for each bit of a sum, or for each pair of bits of a product.
module sb_elementwise #(
    parameter int PE = 2,
    parameter int OPERATION = 0,
    parameter int A_BITS = 4,
    parameter bit A_SIGNED = 0,
    parameter bit A_BIPOLAR = 0,
    parameter int B_BITS = 4,
    parameter bit B_SIGNED = 0,
    parameter bit B_BIPOLAR = 0,
    parameter int OUT_BITS = 5,
    parameter bit OUT_BIPOLAR = 0
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [PE*(A_BITS+B_BITS)-1:0] in_data,
    input  logic [1:0] in_valid,
    output logic [1:0] in_ready,
    output logic [PE*OUT_BITS-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  // The values of OPERATION.
  localparam int ADD = 0, SUB = 1, ABS_DIFF = 2, MUL = 3, MAX = 4;
  localparam int LESS_OR_EQUAL = 5, GREATER_OR_EQUAL = 6;

  if (OPERATION < ADD || OPERATION > GREATER_OR_EQUAL) begin : bad_operation
    $error("sb_elementwise: OPERATION must be from 0 to 6");
  end

  localparam int WIDER = A_BITS > B_BITS ? A_BITS : B_BITS;
  localparam int BITS = OPERATION == MUL ? A_BITS + B_BITS + 1 : WIDER + 2;

  logic [PE*BITS-1:0] a_values, b_values;
  logic advance, step;

  // A sum of shifts, since no estimate counts a DSP slice for this layer. Bit B_BITS is the sign.
  function automatic logic [BITS-1:0] product(input logic [BITS-1:0] a, b);
    product = -((a & {BITS{b[B_BITS]}}) << B_BITS);
    for (int i = 0; i < B_BITS; i++) product = product + ((a & {BITS{b[i]}}) << i);
  endfunction

  function automatic logic [OUT_BITS-1:0] combine(input logic signed [BITS-1:0] a, b);
    logic signed [BITS-1:0] result;
    case (OPERATION)
      ADD: result = a + b;
      SUB: result = a - b;
      ABS_DIFF: result = a > b ? a - b : b - a;
      MUL: result = product(a, b);
      MAX: result = a > b ? a : b;
      LESS_OR_EQUAL: result = {{(BITS - 1){1'b0}}, a <= b};
      default: result = {{(BITS - 1){1'b0}}, a >= b};
    endcase
    if (OUT_BIPOLAR) combine = {OUT_BITS{result > 0}};
    else combine = OUT_BITS'(result);
  endfunction

  assign advance = !out_valid || out_ready;
  assign step = advance && &in_valid;
  assign in_ready = {step, step};

  sb_decode #(
      .COUNT(PE), .BITS(A_BITS), .SIGNED(A_SIGNED), .BIPOLAR(A_BIPOLAR), .VALUE_BITS(BITS)
  ) decode_a (.codes(in_data[0+:PE*A_BITS]), .values(a_values));
  sb_decode #(
      .COUNT(PE), .BITS(B_BITS), .SIGNED(B_SIGNED), .BIPOLAR(B_BIPOLAR), .VALUE_BITS(BITS)
  ) decode_b (.codes(in_data[PE*A_BITS+:PE*B_BITS]), .values(b_values));

  always_ff @(posedge clk) begin
    if (step)
      for (int lane = 0; lane < PE; lane++)
        out_data[lane*OUT_BITS+:OUT_BITS] <=
            combine(a_values[lane*BITS+:BITS], b_values[lane*BITS+:BITS]);
    if (!rst_n) out_valid <= 1'b0;
    else if (advance) out_valid <= step;
  end
endmodule
