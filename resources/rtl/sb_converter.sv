// Changes a stream's width by any ratio, by way of COMMON_WIDTH, which both widths divide.
// Cost: sb_widen, sb_narrow or both, at COMMON_WIDTH.
module sb_converter #(
    parameter int IN_WIDTH = 8,
    parameter int OUT_WIDTH = 12,
    parameter int COMMON_WIDTH = 24
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [IN_WIDTH-1:0] in_data,
    input  logic in_valid,
    output logic in_ready,
    output logic [OUT_WIDTH-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  if (COMMON_WIDTH % IN_WIDTH != 0 || COMMON_WIDTH % OUT_WIDTH != 0) begin : bad_widths
    $error("sb_converter: IN_WIDTH and OUT_WIDTH must divide COMMON_WIDTH");
  end

  logic [COMMON_WIDTH-1:0] wide_data;
  logic wide_valid, wide_ready;

  if (IN_WIDTH < COMMON_WIDTH) begin : joining
    sb_widen #(.WIDTH(IN_WIDTH), .RATIO(COMMON_WIDTH / IN_WIDTH)) widen (
        .clk, .rst_n, .in_data, .in_valid, .in_ready,
        .out_data(wide_data), .out_valid(wide_valid), .out_ready(wide_ready)
    );
  end else begin : wide_input
    assign {wide_data, wide_valid, in_ready} = {in_data, in_valid, wide_ready};
  end

  if (OUT_WIDTH < COMMON_WIDTH || IN_WIDTH == OUT_WIDTH) begin : splitting
    sb_narrow #(.WIDTH(OUT_WIDTH), .RATIO(COMMON_WIDTH / OUT_WIDTH)) narrow (
        .clk, .rst_n, .in_data(wide_data), .in_valid(wide_valid), .in_ready(wide_ready),
        .out_data, .out_valid, .out_ready
    );
  end else begin : wide_output
    assign {out_data, out_valid, wide_ready} = {wide_data, wide_valid, out_ready};
  end
endmodule
