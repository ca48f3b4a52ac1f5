// Combines two streams that are broadcast to one shape. Each has PE lanes or one, and is repeated
// as sb_repeat explains. sb_elementwise lists the operations.
// Cost: an sb_repeat for each stream that is broadcast, and sb_elementwise.
module sb_broadcast #(
    parameter int PE = 2,
    parameter int OPERATION = 3,
    parameter int A_BITS = 4,
    parameter bit A_SIGNED = 0,
    parameter bit A_BIPOLAR = 0,
    parameter int A_LANES = PE,
    parameter int A_OUTER_BEATS = 1,
    parameter int A_OUTER_REPEATS = 1,
    parameter int A_INNER_BEATS = 1,
    parameter int A_INNER_REPEATS = 1,
    parameter int B_BITS = 4,
    parameter bit B_SIGNED = 0,
    parameter bit B_BIPOLAR = 0,
    parameter int B_LANES = PE,
    parameter int B_OUTER_BEATS = 1,
    parameter int B_OUTER_REPEATS = 1,
    parameter int B_INNER_BEATS = 1,
    parameter int B_INNER_REPEATS = 1,
    parameter int OUT_BITS = 8,
    parameter bit OUT_BIPOLAR = 0
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [A_LANES*A_BITS+B_LANES*B_BITS-1:0] in_data,
    input  logic [1:0] in_valid,
    output logic [1:0] in_ready,
    output logic [PE*OUT_BITS-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  localparam int A_WIDTH = A_LANES * A_BITS, B_WIDTH = B_LANES * B_BITS;

  logic [A_WIDTH-1:0] a_data;
  logic [B_WIDTH-1:0] b_data;
  logic a_valid, a_ready, b_valid, b_ready;

  sb_repeat #(
      .WIDTH(A_WIDTH), .OUTER_BEATS(A_OUTER_BEATS), .OUTER_REPEATS(A_OUTER_REPEATS),
      .INNER_BEATS(A_INNER_BEATS), .INNER_REPEATS(A_INNER_REPEATS)
  ) a (
      .clk, .rst_n, .in_data(in_data[0+:A_WIDTH]), .in_valid(in_valid[0]), .in_ready(in_ready[0]),
      .out_data(a_data), .out_valid(a_valid), .out_ready(a_ready)
  );
  sb_repeat #(
      .WIDTH(B_WIDTH), .OUTER_BEATS(B_OUTER_BEATS), .OUTER_REPEATS(B_OUTER_REPEATS),
      .INNER_BEATS(B_INNER_BEATS), .INNER_REPEATS(B_INNER_REPEATS)
  ) b (
      .clk, .rst_n, .in_data(in_data[A_WIDTH+:B_WIDTH]), .in_valid(in_valid[1]),
      .in_ready(in_ready[1]), .out_data(b_data), .out_valid(b_valid), .out_ready(b_ready)
  );
  sb_elementwise #(
      .PE(PE), .OPERATION(OPERATION), .OUT_BITS(OUT_BITS), .OUT_BIPOLAR(OUT_BIPOLAR),
      .A_BITS(A_BITS), .A_SIGNED(A_SIGNED), .A_BIPOLAR(A_BIPOLAR),
      .B_BITS(B_BITS), .B_SIGNED(B_SIGNED), .B_BIPOLAR(B_BIPOLAR)
  ) elementwise (
      .clk, .rst_n, .in_data({{(PE / B_LANES){b_data}}, {(PE / A_LANES){a_data}}}),
      .in_valid({b_valid, a_valid}), .in_ready({b_ready, a_ready}),
      .out_data, .out_valid, .out_ready
  );
endmodule
