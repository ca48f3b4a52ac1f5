// Combines a stream, A, with constants, B, that repeat every GROUPS beats.
// sb_elementwise lists the operations.
// Cost: that module, and the constants, in block RAM if BLOCK.
module sb_channelwise #(
    parameter int PE = 2,
    parameter int GROUPS = 2,
    parameter int OPERATION = 0,
    parameter int A_BITS = 4,
    parameter bit A_SIGNED = 0,
    parameter bit A_BIPOLAR = 0,
    parameter int B_BITS = 4,
    parameter bit B_SIGNED = 0,
    parameter bit B_BIPOLAR = 0,
    parameter int OUT_BITS = 5,
    parameter bit OUT_BIPOLAR = 0,
    parameter bit BLOCK = 0,
    parameter CONSTANT_FILE = ""
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [PE*A_BITS-1:0] in_data,
    input  logic in_valid,
    output logic in_ready,
    output logic [PE*OUT_BITS-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  logic [PE*B_BITS-1:0] constants;
  logic step;

  sb_sequence #(.WIDTH(PE * B_BITS), .DEPTH(GROUPS), .BLOCK(BLOCK), .FILE(CONSTANT_FILE)) rom (
      .clk, .rst_n, .step, .word(constants)
  );
  sb_elementwise #(
      .PE(PE), .OPERATION(OPERATION), .OUT_BITS(OUT_BITS), .OUT_BIPOLAR(OUT_BIPOLAR),
      .A_BITS(A_BITS), .A_SIGNED(A_SIGNED), .A_BIPOLAR(A_BIPOLAR),
      .B_BITS(B_BITS), .B_SIGNED(B_SIGNED), .B_BIPOLAR(B_BIPOLAR)
  ) elementwise (
      .clk, .rst_n, .in_data({constants, in_data}), .in_valid({1'b1, in_valid}),
      .in_ready({step, in_ready}), .out_data, .out_valid, .out_ready
  );
endmodule
