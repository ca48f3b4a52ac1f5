// Shows the word that came in LENGTH steps ago.
// Cost: with BLOCK, block RAM. Otherwise a LUT for every 64 words of each bit, and WIDTH flip-flops.
module sb_delay #(
    parameter int WIDTH = 8,
    parameter int LENGTH = 4,
    parameter bit BLOCK = 0
) (
    input  logic clk,
    input  logic rst_n,
    input  logic step,
    input  logic [WIDTH-1:0] word,
    output logic [WIDTH-1:0] delayed
);
  if (LENGTH < 1) begin : bad_length
    $error("sb_delay: LENGTH must be at least 1");
  end

  if (LENGTH <= 2) begin : registers
    logic [LENGTH*WIDTH-1:0] words;
    logic unused_reset;

    assign unused_reset = rst_n;
    assign delayed = words[LENGTH*WIDTH-1-:WIDTH];
    always_ff @(posedge clk) if (step) words <= (LENGTH * WIDTH)'({words, word});
  end else begin : line
    logic [$clog2(LENGTH-1)-1:0] oldest;
    logic unused_last;

    sb_counter #(.COUNT(LENGTH - 1)) counter (
        .clk, .rst_n, .step, .value(oldest), .last(unused_last)
    );
    if (BLOCK) begin : block_ram
      (* ram_style = "block" *) logic [WIDTH-1:0] words[0:LENGTH-2];

      always_ff @(posedge clk)
        if (step) begin
          delayed <= words[oldest];
          words[oldest] <= word;
        end
    end else begin : luts
      (* ram_style = "distributed" *) logic [WIDTH-1:0] words[0:LENGTH-2];

      always_ff @(posedge clk)
        if (step) begin
          delayed <= words[oldest];
          words[oldest] <= word;
        end
    end
  end
endmodule
