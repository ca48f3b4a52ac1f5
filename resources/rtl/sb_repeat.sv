// Gives each run of OUTER_BEATS beats OUTER_REPEATS times, and of that stream each run of
// INNER_BEATS beats INNER_REPEATS times. With a row and a pixel as the runs, it upsamples an image.
// Cost: an sb_replay for each kind of run.
module sb_repeat #(
    parameter int WIDTH = 8,
    parameter int OUTER_BEATS = 8,
    parameter int OUTER_REPEATS = 2,
    parameter int INNER_BEATS = 2,
    parameter int INNER_REPEATS = 2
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
  logic [WIDTH-1:0] middle_data;
  logic middle_valid, middle_ready;

  sb_replay #(.WIDTH(WIDTH), .BEATS(OUTER_BEATS), .REPEATS(OUTER_REPEATS)) outer (
      .clk, .rst_n, .in_data, .in_valid, .in_ready,
      .out_data(middle_data), .out_valid(middle_valid), .out_ready(middle_ready)
  );

  if (INNER_REPEATS > 1) begin : twice
    sb_replay #(.WIDTH(WIDTH), .BEATS(INNER_BEATS), .REPEATS(INNER_REPEATS)) inner (
        .clk, .rst_n, .in_data(middle_data), .in_valid(middle_valid), .in_ready(middle_ready),
        .out_data, .out_valid, .out_ready
    );
  end else begin : once
    assign {out_data, out_valid, middle_ready} = {middle_data, middle_valid, out_ready};
  end
endmodule
