// The maximum, or the sum shifted down by SHIFT, of windows that tile an image. A pixel is GROUPS
// beats of PE channels. After a sliding window, the image is a single row, one window long.
// Windows that the image's edge cuts short are dropped, unless KEEP_PARTIAL.
// Cost: a memory for a row of windows, and an adder or a comparator for each lane.
module sb_pool #(
    parameter int PE = 2,
    parameter int GROUPS = 2,
    parameter int ROWS = 8,
    parameter int COLUMNS = 8,
    parameter int KERNEL_ROWS = 2,
    parameter int KERNEL_COLUMNS = 2,
    parameter bit KEEP_PARTIAL = 0,
    parameter bit SUM = 0,
    parameter int SHIFT = 0,
    parameter int IN_BITS = 4,
    parameter bit IN_SIGNED = 0,
    parameter bit IN_BIPOLAR = 0,
    parameter int OUT_BITS = 4
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [PE*IN_BITS-1:0] in_data,
    input  logic in_valid,
    output logic in_ready,
    output logic [PE*OUT_BITS-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  localparam int BITS = IN_BITS + 1 + (SUM ? $clog2(KERNEL_ROWS * KERNEL_COLUMNS) : 0);
  // Windows of a single row are done one after the other, and can share their slots.
  localparam int OPEN_WINDOWS = KERNEL_ROWS > 1 ? (COLUMNS - 1) / KERNEL_COLUMNS + 1 : 1;
  localparam int SLOTS = OPEN_WINDOWS * GROUPS;
  localparam int SLOT_BITS = SLOTS > 1 ? $clog2(SLOTS) : 1;

  (* ram_style = "distributed" *) logic [PE*BITS-1:0] partials[0:SLOTS-1];
  logic [PE*BITS-1:0] values, earlier, merged;
  logic [SLOT_BITS-1:0] slot;
  logic step, last_group, last_column, last_row, right_edge, bottom_edge, left_edge, top_edge;

  function automatic logic [BITS-1:0] merge(input logic signed [BITS-1:0] a, b);
    merge = SUM ? a + b : a > b ? a : b;
  endfunction

  assign in_ready = !out_valid || out_ready;
  assign step = in_valid && in_ready;
  assign earlier = partials[slot];

  sb_decode #(
      .COUNT(PE), .BITS(IN_BITS), .SIGNED(IN_SIGNED), .BIPOLAR(IN_BIPOLAR), .VALUE_BITS(BITS)
  ) decode (.codes(in_data), .values);
  sb_period #(.COUNT(GROUPS)) groups (.clk, .rst_n, .step, .last(last_group));
  sb_stride #(.LENGTH(COLUMNS), .FIRST(KERNEL_COLUMNS - 1), .STRIDE(KERNEL_COLUMNS)) columns (
      .clk, .rst_n, .step(step && last_group), .marked(right_edge), .last(last_column)
  );
  sb_stride #(.LENGTH(ROWS), .FIRST(KERNEL_ROWS - 1), .STRIDE(KERNEL_ROWS)) rows (
      .clk, .rst_n, .step(step && last_group && last_column), .marked(bottom_edge), .last(last_row)
  );

  always_comb
    for (int lane = 0; lane < PE; lane++)
      merged[lane*BITS+:BITS] = top_edge && left_edge ? values[lane*BITS+:BITS]
          : merge(earlier[lane*BITS+:BITS], values[lane*BITS+:BITS]);

  always_ff @(posedge clk)
    if (step) begin
      partials[slot] <= merged;
      for (int lane = 0; lane < PE; lane++)
        out_data[lane*OUT_BITS+:OUT_BITS] <= OUT_BITS'($signed(merged[lane*BITS+:BITS]) >>> SHIFT);
    end

  always_ff @(posedge clk)
    if (!rst_n) begin
      out_valid <= 1'b0;
      slot <= '0;
      {left_edge, top_edge} <= '1;
    end else if (in_ready) begin
      out_valid <= step && (right_edge || (KEEP_PARTIAL && last_column))
          && (bottom_edge || (KEEP_PARTIAL && last_row));
      if (step && !last_group) slot <= slot + 1'b1;
      else if (step) begin
        if (last_column || OPEN_WINDOWS == 1) slot <= '0;
        else slot <= right_edge ? slot + 1'b1 : slot - SLOT_BITS'(GROUPS - 1);
        left_edge <= right_edge || last_column;
        if (last_column) top_edge <= bottom_edge || last_row;
      end
    end
endmodule
