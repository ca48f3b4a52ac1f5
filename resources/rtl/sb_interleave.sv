// Joins STREAMS streams by taking beats of SIMD elements from each in turn, as sb_turns explains.
// The lists hold 32 bits for each stream: where it starts in in_data, and what its datatype is.
// Cost: a multiplexer over the streams for each bit of a beat, and sb_turns.
module sb_interleave #(
    parameter int SIMD = 2,
    parameter int STREAMS = 2,
    parameter int ROUND = 5,
    parameter logic [32*STREAMS-1:0] ENDS = {32'd5, 32'd2},
    parameter int IN_WIDTH = 14,
    parameter logic [32*STREAMS-1:0] OFFSETS = {32'd8, 32'd0},
    parameter logic [32*STREAMS-1:0] IN_BITS = {32'd3, 32'd4},
    parameter logic [32*STREAMS-1:0] IN_SIGNED = {32'd0, 32'd1},
    parameter logic [32*STREAMS-1:0] IN_BIPOLAR = {32'd0, 32'd0},
    parameter int OUT_BITS = 4
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [IN_WIDTH-1:0] in_data,
    input  logic [STREAMS-1:0] in_valid,
    output logic [STREAMS-1:0] in_ready,
    output logic [SIMD*OUT_BITS-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  localparam int WIDTH = SIMD * OUT_BITS;

  logic [STREAMS*WIDTH-1:0] values;
  logic [WIDTH-1:0] chosen;
  logic [STREAMS-1:0] turn;
  logic advance, step;

  assign advance = !out_valid || out_ready;
  assign in_ready = advance ? turn : '0;
  assign step = |(in_valid & in_ready);

  sb_turns #(.STREAMS(STREAMS), .ROUND(ROUND), .ENDS(ENDS)) turns (.clk, .rst_n, .step, .turn);

  for (genvar n = 0; n < STREAMS; n++) begin : stream
    localparam int OFFSET = OFFSETS[32*n+:32], BITS = IN_BITS[32*n+:32];

    sb_decode #(
        .COUNT(SIMD), .BITS(BITS), .SIGNED(IN_SIGNED[32*n]), .BIPOLAR(IN_BIPOLAR[32*n]),
        .VALUE_BITS(OUT_BITS)
    ) decode (.codes(in_data[OFFSET+:SIMD*BITS]), .values(values[n*WIDTH+:WIDTH]));
  end

  always_comb begin
    chosen = '0;
    for (int n = 0; n < STREAMS; n++) chosen = chosen | values[n*WIDTH+:WIDTH] & {WIDTH{turn[n]}};
  end

  always_ff @(posedge clk) begin
    if (step) out_data <= chosen;
    if (!rst_n) out_valid <= 1'b0;
    else if (advance) out_valid <= step;
  end
endmodule
