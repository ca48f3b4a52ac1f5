// Drops the border of an image. A pixel is GROUPS beats.
// Cost: three counters; the data is only wires.
module sb_crop #(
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
  if (TOP + BOTTOM >= ROWS || LEFT + RIGHT >= COLUMNS) begin : bad_border
    $error("sb_crop: the border must leave a pixel");
  end

  localparam int BITS = $clog2((ROWS > COLUMNS ? ROWS : COLUMNS) + 1);

  logic [BITS-1:0] row, column;
  logic step, last_group, last_column, unused_last_row, keep;

  // Above and left of what is kept, the differences wrap round to large numbers.
  assign keep = row - BITS'(TOP) < BITS'(ROWS - TOP - BOTTOM)
      && column - BITS'(LEFT) < BITS'(COLUMNS - LEFT - RIGHT);
  assign out_data = in_data;
  assign out_valid = in_valid && keep;
  assign in_ready = out_ready || !keep;
  assign step = in_valid && in_ready;

  sb_period #(.COUNT(GROUPS)) groups (.clk, .rst_n, .step, .last(last_group));
  sb_counter #(.COUNT(COLUMNS), .BITS(BITS)) columns (
      .clk, .rst_n, .step(step && last_group), .value(column), .last(last_column)
  );
  sb_counter #(.COUNT(ROWS), .BITS(BITS)) rows (
      .clk, .rst_n, .step(step && last_group && last_column), .value(row), .last(unused_last_row)
  );
endmodule
