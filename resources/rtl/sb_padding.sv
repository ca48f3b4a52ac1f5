// Puts a border of zeros round an image. A pixel is GROUPS beats.
// Cost: three counters, and a LUT for each bit of a beat.
module sb_padding #(
    parameter int WIDTH = 8,
    parameter int GROUPS = 2,
    parameter int ROWS = 8,
    parameter int COLUMNS = 8,
    parameter int TOP = 1,
    parameter int LEFT = 1,
    parameter int BOTTOM = 1,
    parameter int RIGHT = 1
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
  localparam int OUT_ROWS = TOP + ROWS + BOTTOM;
  localparam int OUT_COLUMNS = LEFT + COLUMNS + RIGHT;
  localparam int BITS = $clog2((OUT_ROWS > OUT_COLUMNS ? OUT_ROWS : OUT_COLUMNS) + 1);

  logic [BITS-1:0] row, column;
  logic step, last_group, last_column, last_row, in_image, begun;

  // Above and left of the image, the differences wrap round to large numbers.
  assign in_image = row - BITS'(TOP) < BITS'(ROWS) && column - BITS'(LEFT) < BITS'(COLUMNS);
  assign out_data = in_image ? in_data : '0;
  assign out_valid = in_valid || (begun && !in_image);  // no border before its frame is there
  assign in_ready = out_ready && in_image;
  assign step = out_valid && out_ready;

  sb_period #(.COUNT(GROUPS)) groups (.clk, .rst_n, .step, .last(last_group));
  sb_counter #(.COUNT(OUT_COLUMNS), .BITS(BITS)) columns (
      .clk, .rst_n, .step(step && last_group), .value(column), .last(last_column)
  );
  sb_counter #(.COUNT(OUT_ROWS), .BITS(BITS)) rows (
      .clk, .rst_n, .step(step && last_group && last_column), .value(row), .last(last_row)
  );

  always_ff @(posedge clk)
    if (!rst_n) begun <= 1'b0;
    else if (step) begun <= !(last_group && last_column && last_row);
endmodule
