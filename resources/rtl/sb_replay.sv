// Gives each vector of BEATS beats REPEATS times. It takes input only during the first of them,
// which passes straight through.
// Cost: a memory of one vector, and a LUT for each bit of a beat.
module sb_replay #(
    parameter int WIDTH = 8,
    parameter int BEATS = 4,
    parameter int REPEATS = 2,
    parameter bit BLOCK = BEATS > 128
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
  localparam int BITS = BEATS > 1 ? $clog2(BEATS) : 1;

  logic [WIDTH-1:0] stored;
  logic [BITS-1:0] beat;
  logic step, last_beat, last_repeat, repeating;

  assign in_ready = out_ready && !repeating;
  assign out_valid = repeating || in_valid;
  assign out_data = repeating ? stored : in_data;
  assign step = out_valid && out_ready;

  sb_counter #(.COUNT(BEATS)) beats (.clk, .rst_n, .step, .value(beat), .last(last_beat));
  sb_period #(.COUNT(REPEATS)) repeats (.clk, .rst_n, .step(step && last_beat), .last(last_repeat));

  always_ff @(posedge clk)
    if (!rst_n || REPEATS == 1) repeating <= 1'b0;
    else if (step && last_beat) repeating <= !last_repeat;

  if (BLOCK && BEATS > 1) begin : read_ahead
    sb_ram #(.WIDTH(WIDTH), .DEPTH(BEATS), .BLOCK(1'b1)) ram (
        .clk, .write(in_valid && in_ready), .write_address(beat), .written(in_data),
        .read(step), .read_address(last_beat ? BITS'(0) : beat + 1'b1), .word(stored)
    );
  end else begin : read_at_once
    (* ram_style = "distributed" *) logic [WIDTH-1:0] vector[0:BEATS-1];

    assign stored = vector[beat];
    always_ff @(posedge clk) if (in_valid && in_ready) vector[beat] <= in_data;
  end
endmodule
