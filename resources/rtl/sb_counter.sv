// Counts steps from 0 to COUNT-1, and round again. `last` comes straight from a flip-flop.
// Cost: about a LUT and a flip-flop for each bit.
module sb_counter #(
    parameter int COUNT = 4,
    parameter int BITS = COUNT > 1 ? $clog2(COUNT) : 1
) (
    input  logic clk,
    input  logic rst_n,
    input  logic step,
    output logic [BITS-1:0] value,
    output logic last
);
  if (COUNT < 1 || BITS < $clog2(COUNT)) begin : bad_count
    $error("sb_counter: COUNT must be from 1 to 2**BITS");
  end

  if (COUNT == 1) begin : still
    logic unused_inputs;

    assign unused_inputs = &{1'b0, clk, rst_n, step};
    assign {value, last} = {BITS'(0), 1'b1};
  end else begin : counting
    always_ff @(posedge clk)
      if (!rst_n) {value, last} <= '0;
      else if (step) begin
        value <= last && COUNT != 1 << BITS ? '0 : value + 1'b1;
        last <= value == BITS'(COUNT - 2);
      end
  end
endmodule
