// Puts zeros between the pixels of an image, which then lie a stride apart.
// A pixel is GROUPS beats.
// Cost: its counters, and a LUT for each bit of a beat.
module sb_pixel_padding #(
    parameter int WIDTH = 8,
    parameter int GROUPS = 2,
    parameter int ROWS = 8,
    parameter int COLUMNS = 8,
    parameter int ROW_STRIDE = 2,
    parameter int COLUMN_STRIDE = 2
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [WIDTH-1:0] in_data,
    input  logic in_valid,
    output logic in_ready,
    output logic [WIDTH-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  logic step, last_group, last_column, unused_last_row, on_column, on_row;

  assign out_data = on_row && on_column ? in_data : '0;
  assign out_valid = in_valid || !(on_row && on_column);
  assign in_ready = out_ready && on_row && on_column;
  assign step = out_valid && out_ready;

  sb_period #(.COUNT(GROUPS)) groups (.clk, .rst_n, .step, .last(last_group));
  sb_stride #(.LENGTH((COLUMNS - 1) * COLUMN_STRIDE + 1), .STRIDE(COLUMN_STRIDE)) columns (
      .clk, .rst_n, .step(step && last_group), .marked(on_column), .last(last_column)
  );
  sb_stride #(.LENGTH((ROWS - 1) * ROW_STRIDE + 1), .STRIDE(ROW_STRIDE)) rows (
      .clk, .rst_n, .step(step && last_group && last_column), .marked(on_row),
      .last(unused_last_row)
  );
endmodule
