// Keeps the pixels on a grid, and drops the others. A pixel is GROUPS beats.
// Cost: three counters; the data is only wires.
module sb_downsampler #(
    parameter int WIDTH = 8,
    parameter int GROUPS = 2,
    parameter int ROWS = 8,
    parameter int COLUMNS = 8,
    parameter int ROW_STRIDE = 2,
    parameter int COLUMN_STRIDE = 2,
    parameter int FIRST_ROW = 0,
    parameter int FIRST_COLUMN = 0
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
  logic step, last_group, last_column, unused_last_row, keep_column, keep_row;

  assign out_data = in_data;
  assign out_valid = in_valid && keep_row && keep_column;
  assign in_ready = out_ready || !(keep_row && keep_column);
  assign step = in_valid && in_ready;

  sb_period #(.COUNT(GROUPS)) groups (.clk, .rst_n, .step, .last(last_group));
  sb_stride #(.LENGTH(COLUMNS), .FIRST(FIRST_COLUMN), .STRIDE(COLUMN_STRIDE)) columns (
      .clk, .rst_n, .step(step && last_group), .marked(keep_column), .last(last_column)
  );
  sb_stride #(.LENGTH(ROWS), .FIRST(FIRST_ROW), .STRIDE(ROW_STRIDE)) rows (
      .clk, .rst_n, .step(step && last_group && last_column), .marked(keep_row),
      .last(unused_last_row)
  );
endmodule
