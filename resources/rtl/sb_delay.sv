// Shows the word that came in LENGTH steps ago.
// Cost: with BLOCK, that of sb_ram. Otherwise a LUT for every 64 words of each bit, and a flip-flop.
module sb_delay #(
    parameter int WIDTH = 8,
    parameter int LENGTH = 4,
    parameter bit BLOCK = 0,
    parameter bit ULTRA = 0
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
  end else if (BLOCK) begin : in_blocks
    // UltraRAM cannot read a word as it is overwritten, so the ring has a word to spare.
    logic [$clog2(LENGTH)-1:0] newest;
    logic last;

    sb_counter #(.COUNT(LENGTH)) counter (.clk, .rst_n, .step, .value(newest), .last);
    sb_ram #(.WIDTH(WIDTH), .DEPTH(LENGTH), .BLOCK(1'b1), .ULTRA(ULTRA)) ring (
        .clk, .write(step), .write_address(newest), .written(word),
        .read(step), .read_address(last ? '0 : newest + 1'b1), .word(delayed)
    );
  end else begin : in_luts
    (* ram_style = "distributed" *) logic [WIDTH-1:0] words[0:LENGTH-2];
    logic [$clog2(LENGTH-1)-1:0] oldest;
    logic unused_last;

    sb_counter #(.COUNT(LENGTH - 1)) counter (
        .clk, .rst_n, .step, .value(oldest), .last(unused_last)
    );

    always_ff @(posedge clk)
      if (step) begin
        delayed <= words[oldest];
        words[oldest] <= word;
      end
  end
endmodule
