// Sliding window that gives one beat of one tap at a time. A pixel is GROUPS beats. A window
// leaves as [tap][group], or as [group][tap] if DEPTHWISE. The input goes round a buffer that
// holds the lines under the window, and what the window's next move will uncover.
// Cost: that buffer, rounded up to a power of two, and about ten LUTs for each bit of its address.
module sb_window #(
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
    parameter bit DEPTHWISE = 0,
    parameter bit BLOCK = 0,
    parameter bit ULTRA = 0  // its blocks are UltraRAM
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
  if ((KERNEL_ROWS - 1) * ROW_DILATION >= ROWS ||
      (KERNEL_COLUMNS - 1) * COLUMN_DILATION >= COLUMNS) begin : bad_kernel
    $error("sb_window: the dilated kernel must fit the image");
  end

  localparam int OUT_ROWS = (ROWS - (KERNEL_ROWS - 1) * ROW_DILATION - 1) / ROW_STRIDE + 1;
  localparam int OUT_COLUMNS =
      (COLUMNS - (KERNEL_COLUMNS - 1) * COLUMN_DILATION - 1) / COLUMN_STRIDE + 1;

  // Distances in the input stream, in beats: between taps, and between windows.
  localparam int TAP_ACROSS = COLUMN_DILATION * GROUPS;
  localparam int TAP_DOWN = ROW_DILATION * COLUMNS * GROUPS;
  localparam int ROW_SPAN = (KERNEL_COLUMNS - 1) * TAP_ACROSS;
  localparam int SPAN = (KERNEL_ROWS - 1) * TAP_DOWN + ROW_SPAN;
  localparam int MOVE_ACROSS = COLUMN_STRIDE * GROUPS;
  localparam int ROW_TRAVEL = (OUT_COLUMNS - 1) * MOVE_ACROSS;
  localparam int MOVE_DOWN = ROW_STRIDE * COLUMNS * GROUPS - ROW_TRAVEL;
  localparam int MOVE_ON = (ROWS - (OUT_ROWS - 1) * ROW_STRIDE) * COLUMNS * GROUPS - ROW_TRAVEL;

  localparam int LONGEST_MOVE = OUT_ROWS > 1 && MOVE_DOWN > MOVE_ACROSS ? MOVE_DOWN : MOVE_ACROSS;
  localparam int ADDRESS_BITS = $clog2(SPAN + GROUPS + LONGEST_MOVE + 2);
  localparam int DEPTH = 1 << ADDRESS_BITS;
  localparam int BITS = $clog2(DEPTH + MOVE_ON + 1) + 1;

  // How far the next read lies from this one, by which of the three loops moves on.
  localparam int GROUPS_BACK = DEPTHWISE ? 0 : GROUPS - 1;
  localparam int NEXT_GROUP = DEPTHWISE ? 1 - SPAN : 1;
  localparam int NEXT_TAP = TAP_ACROSS - GROUPS_BACK;
  localparam int NEXT_TAP_ROW = TAP_DOWN - ROW_SPAN - GROUPS_BACK;
  localparam int LAST_READ = SPAN + GROUPS - 1;  // from the window's origin

  // Both counts are one short, so that their sign alone tells whether there is none.
  logic signed [BITS-1:0] unread;  // beats that have come, from the next to be read on
  logic signed [BITS-1:0] room;  // places that the window has left behind
  logic signed [BITS-1:0] hop, move;
  logic [ADDRESS_BITS-1:0] tail, address;
  logic advance, write, read, next_group, next_tap, next_window, ends_window;
  logic last_group, last_tap, last_tap_row, last_column, last_row;

  assign advance = !out_valid || out_ready;
  assign in_ready = !room[BITS-1];
  assign write = in_valid && in_ready;
  assign read = advance && !unread[BITS-1];

  assign ends_window = last_group && last_tap && last_tap_row;
  assign next_group = read && (!DEPTHWISE || (last_tap && last_tap_row));
  assign next_tap = read && (DEPTHWISE || last_group);
  assign next_window = read && ends_window;
  assign move = !last_column ? BITS'(MOVE_ACROSS) : !last_row ? BITS'(MOVE_DOWN) : BITS'(MOVE_ON);
  assign hop = ends_window ? (!last_column ? BITS'(MOVE_ACROSS - LAST_READ)
      : !last_row ? BITS'(MOVE_DOWN - LAST_READ) : BITS'(MOVE_ON - LAST_READ))
      : (DEPTHWISE ? last_tap && last_tap_row : !last_group) ? BITS'(NEXT_GROUP)
      : last_tap ? BITS'(NEXT_TAP_ROW) : BITS'(NEXT_TAP);

  sb_period #(.COUNT(GROUPS)) groups (.clk, .rst_n, .step(next_group), .last(last_group));
  sb_period #(.COUNT(KERNEL_COLUMNS)) taps (.clk, .rst_n, .step(next_tap), .last(last_tap));
  sb_period #(.COUNT(KERNEL_ROWS)) tap_rows (
      .clk, .rst_n, .step(next_tap && last_tap), .last(last_tap_row)
  );
  sb_period #(.COUNT(OUT_COLUMNS)) columns (.clk, .rst_n, .step(next_window), .last(last_column));
  sb_period #(.COUNT(OUT_ROWS)) rows (
      .clk, .rst_n, .step(next_window && last_column), .last(last_row)
  );

  sb_ram #(.WIDTH(WIDTH), .DEPTH(DEPTH), .BLOCK(BLOCK), .ULTRA(ULTRA)) lines (
      .clk, .write, .write_address(tail), .written(in_data),
      .read, .read_address(address), .word(out_data)
  );

  always_ff @(posedge clk)
    if (!rst_n) begin
      {tail, address} <= '0;
      {unread, room} <= {BITS'(-1), BITS'(DEPTH - 1)};
      out_valid <= 1'b0;
    end else begin
      if (write) tail <= tail + 1'b1;
      if (read) address <= address + hop[ADDRESS_BITS-1:0];
      if (advance) out_valid <= read;
      unread <= unread - (read ? hop : '0) + BITS'(write);
      room <= room + (next_window ? move : '0) - BITS'(write);
    end
endmodule
