// Sliding window that gives all its taps in one beat, the top left in the lowest bits.
// A pixel is GROUPS beats, and so is a window. Each tap is the tap after it, delayed.
// Cost: those delays. With BLOCK, the ones from a row of taps to the next are block RAM.
module sb_parallel_window #(
    parameter int WIDTH = 8,
    parameter int GROUPS = 2,
    parameter int ROWS = 8,
    parameter int COLUMNS = 8,
    parameter int KERNEL_ROWS = 3,
    parameter int KERNEL_COLUMNS = 3,
    parameter int ROW_STRIDE = 1,
    parameter int COLUMN_STRIDE = 1,
    parameter int ROW_DILATION = 1,
    parameter int COLUMN_DILATION = 1,
    parameter bit BLOCK = 0,
    parameter bit ULTRA = 0  // its blocks are UltraRAM
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [WIDTH-1:0] in_data,
    input  logic in_valid,
    output logic in_ready,
    output logic [KERNEL_ROWS*KERNEL_COLUMNS*WIDTH-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  if ((KERNEL_ROWS - 1) * ROW_DILATION >= ROWS ||
      (KERNEL_COLUMNS - 1) * COLUMN_DILATION >= COLUMNS) begin : bad_kernel
    $error("sb_parallel_window: the dilated kernel must fit the image");
  end

  localparam int TAPS = KERNEL_ROWS * KERNEL_COLUMNS;
  localparam int ROW_SPAN = (KERNEL_COLUMNS - 1) * COLUMN_DILATION;

  logic [TAPS*WIDTH-1:0] taps;

  assign taps[(TAPS-1)*WIDTH+:WIDTH] = in_data;

  for (genvar n = 0; n < TAPS - 1; n++) begin : tap
    localparam bit ENDS_ROW = (n + 1) % KERNEL_COLUMNS == 0;
    localparam int PIXELS = ENDS_ROW ? ROW_DILATION * COLUMNS - ROW_SPAN : COLUMN_DILATION;

    sb_delay #(
        .WIDTH(WIDTH), .LENGTH(PIXELS * GROUPS), .BLOCK(BLOCK && ENDS_ROW), .ULTRA(ULTRA)
    ) delay (
        .clk, .rst_n, .step(in_valid && in_ready),
        .word(taps[(n+1)*WIDTH+:WIDTH]), .delayed(taps[n*WIDTH+:WIDTH])
    );
  end

  sb_downsampler #(
      .WIDTH(TAPS * WIDTH), .GROUPS(GROUPS), .ROWS(ROWS), .COLUMNS(COLUMNS),
      .ROW_STRIDE(ROW_STRIDE), .COLUMN_STRIDE(COLUMN_STRIDE),
      .FIRST_ROW((KERNEL_ROWS - 1) * ROW_DILATION), .FIRST_COLUMN(ROW_SPAN)
  ) whole_windows (
      .clk, .rst_n, .in_data(taps), .in_valid, .in_ready, .out_data, .out_valid, .out_ready
  );
endmodule
