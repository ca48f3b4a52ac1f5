// Turns a DMA's transfers into whole frames, and ends each reply with TLAST.
// A frame is REQUEST_WORDS on its way in and REPLY_WORDS on its way out; each place counts them.
// Bytes without TKEEP are zeros, and so is the rest of a frame that TLAST cuts short.
module sb_framer #(
    parameter int WIDTH = 64,
    parameter int REQUEST_WORDS = 4,
    parameter int REPLY_WORDS = 2,
    parameter int REQUEST_BITS = 2,
    parameter int REPLY_BITS = 1
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [WIDTH-1:0] s_axis_tdata,
    input  logic [WIDTH/8-1:0] s_axis_tkeep,
    input  logic s_axis_tlast,
    input  logic s_axis_tvalid,
    output logic s_axis_tready,
    output logic [WIDTH-1:0] m_axis_tdata,
    output logic [WIDTH/8-1:0] m_axis_tkeep,
    output logic m_axis_tlast,
    output logic m_axis_tvalid,
    input  logic m_axis_tready,
    output logic [WIDTH-1:0] request_data,
    output logic request_valid,
    input  logic request_ready,
    output logic [REQUEST_BITS-1:0] request_place,
    input  logic [WIDTH-1:0] reply_data,
    input  logic reply_valid,
    output logic reply_ready,
    output logic [REPLY_BITS-1:0] reply_place
);
  localparam int MOST_FRAMES = 1024;  // between request and reply; more wait outside

  logic filling, closing, request_step, request_ends, reply_step, reply_ends;
  logic has_room, is_received, was_last, may_reply;

  assign closing = filling || s_axis_tlast;
  assign request_valid = has_room && (filling || s_axis_tvalid);
  assign request_step = request_valid && request_ready;
  assign s_axis_tready = rst_n && has_room && !filling && request_ready;

  for (genvar lane = 0; lane < WIDTH / 8; lane++) begin : keeping
    assign request_data[8*lane+:8] = s_axis_tkeep[lane] && !filling ? s_axis_tdata[8*lane+:8] : '0;
  end

  always_ff @(posedge clk)
    if (!rst_n) filling <= 1'b0;
    else if (request_step) filling <= closing && !request_ends;

  sb_counter #(.COUNT(REQUEST_WORDS), .BITS(REQUEST_BITS)) requests (
      .clk, .rst_n, .step(request_step), .value(request_place), .last(request_ends)
  );

  // For each frame that has come in whole: whether it ends its transfer. It is in LUTs, since
  // `may_reply` must not drop between the frame's last word and its entry here.
  sb_fifo #(.WIDTH(1), .DEPTH(MOST_FRAMES), .BLOCK(1'b0)) endings (
      .clk, .rst_n,
      .in_data(closing), .in_valid(request_step && request_ends), .in_ready(has_room),
      .out_data(was_last), .out_valid(is_received), .out_ready(reply_step && reply_ends)
  );

  // Padding layers give values before they get any, and strided ones finish before their input.
  assign may_reply = rst_n && (is_received || (request_place != '0 && !reply_ends));
  assign m_axis_tdata = reply_data;
  assign m_axis_tkeep = '1;
  assign m_axis_tlast = reply_ends && is_received && was_last;
  assign m_axis_tvalid = reply_valid && may_reply;
  assign reply_ready = m_axis_tready && may_reply;
  assign reply_step = reply_valid && reply_ready;

  sb_counter #(.COUNT(REPLY_WORDS), .BITS(REPLY_BITS)) replies (
      .clk, .rst_n, .step(reply_step), .value(reply_place), .last(reply_ends)
  );
endmodule
