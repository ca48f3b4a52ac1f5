// Changes a stream's width by any ratio, with no gap between the beats of a frame.
// A frame is COUNT beats, and its last counts for LAST_BITS: fewer than IN_WIDTH drops the
// padding that ends a frame, and more adds it. GRAIN divides all three widths.
module sb_gearbox #(
    parameter int IN_WIDTH = 64,
    parameter int OUT_WIDTH = 24,
    parameter int COUNT = 2,
    parameter int LAST_BITS = 8,
    parameter int GRAIN = 8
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
  if (((64'(COUNT) - 1) * 64'(IN_WIDTH) + 64'(LAST_BITS)) % 64'(OUT_WIDTH) != 0) begin : bad_frame
    $error("sb_gearbox: a frame must be a whole number of output beats");
  end

  // In grains. A beat comes in while up to ROOM are held, which keeps the slower side busy.
  localparam int IN = IN_WIDTH / GRAIN;
  localparam int OUT = OUT_WIDTH / GRAIN;
  localparam int LAST = LAST_BITS / GRAIN;
  localparam int ROOM = LAST > IN ? 2 * OUT : OUT + (IN < OUT ? IN : OUT) - 1;
  localparam int HELD_BITS = (ROOM + IN) * GRAIN;
  localparam int FILL_BITS = $clog2(ROOM + IN + LAST + 1);
  localparam int PLACE_BITS = $clog2(ROOM + 1);

  logic [HELD_BITS-1:0] held, placed, merged;  // zero above the fill
  logic [IN_WIDTH-1:0] taken;
  logic [FILL_BITS-1:0] fill, gained;
  logic push, pop, last;

  assign in_ready = fill <= FILL_BITS'(ROOM);
  assign out_valid = fill >= FILL_BITS'(OUT);
  assign out_data = held[OUT_WIDTH-1:0];
  assign push = in_valid && in_ready;
  assign pop = out_valid && out_ready;

  sb_period #(.COUNT(COUNT)) beats (.clk, .rst_n, .step(push), .last);

  for (genvar grain = 0; grain < IN; grain++) begin : taking
    assign taken[grain*GRAIN+:GRAIN] = push && (grain < LAST || !last)
        ? in_data[grain*GRAIN+:GRAIN] : '0;
  end

  // One stage for each bit of the fill, so that no multiplier comes of the grain.
  always_comb begin
    placed = HELD_BITS'(taken);
    for (int stage = 0; stage < PLACE_BITS; stage++)
      if (fill[stage]) placed = placed << (GRAIN << stage);
  end

  assign merged = held | placed;
  assign gained = !push ? '0 : last ? FILL_BITS'(LAST) : FILL_BITS'(IN);

  always_ff @(posedge clk)
    if (!rst_n) begin
      held <= '0;
      fill <= '0;
    end else begin
      held <= pop ? merged >> OUT_WIDTH : merged;
      fill <= fill + gained - (pop ? FILL_BITS'(OUT) : '0);
    end
endmodule
