// One column of one level of sb_heap: HEIGHT bits in each of PE lanes go into SIXES counters of
// six bits and THREES of three. `ones` has their lowest digits, and then the bits left over.
// Cost: three LUTs for a counter of six, and two for one of three.
module sb_counters #(
    parameter int PE = 2,
    parameter int HEIGHT = 10,
    parameter int SIXES = 1,
    parameter int THREES = 1,
    parameter int KEPT = 3,  // the height of `ones`
    parameter bit REGISTERED = 1  // counters of six always are
) (
    input  logic clk,
    input  logic step,
    input  logic [HEIGHT*PE-1:0] bits,
    output logic [KEPT*PE-1:0] ones,
    output logic [(SIXES+THREES > 0 ? SIXES + THREES : 1)*PE-1:0] twos,
    output logic [(SIXES > 0 ? SIXES : 1)*PE-1:0] fours
);
  localparam int SIX = SIXES * PE, THREE = THREES * PE;  // the widths of a counter's slices
  localparam int OVER = KEPT * PE - SIX - THREE;

  if (OVER < 0 || 6 * SIX + 3 * THREE + OVER < HEIGHT * PE || (SIXES > 0 && !REGISTERED))
  begin : bad_height
    $error("sb_counters: the counters and KEPT must hold HEIGHT bits");
  end

  logic [6*SIX+3*THREE+OVER-1:0] padded;
  logic unused_clock;

  assign padded = (6 * SIX + 3 * THREE + OVER)'(bits);
  assign unused_clock = &{1'b0, clk, step};

  if (SIXES > 0) begin : of_six
    always_ff @(posedge clk)
      if (step) begin : counting
        logic [SIX-1:0] a, b, c, d, e, f, low, high, low_carry, high_carry;
        {a, b, c, d, e, f} = padded[0+:6*SIX];
        low = a ^ b ^ c;
        high = d ^ e ^ f;
        low_carry = a & b | (a | b) & c;
        high_carry = d & e | (d | e) & f;
        ones[0+:SIX] <= low ^ high;
        twos[0+:SIX] <= low_carry ^ high_carry ^ (low & high);
        fours <= low_carry & high_carry | (low_carry | high_carry) & low & high;
      end
  end else begin : no_fours
    assign fours = '0;
  end

  if (THREES > 0) begin : of_three
    logic [THREE-1:0] a, b, c;

    assign {a, b, c} = padded[6*SIX+:3*THREE];
    if (REGISTERED) begin : registers
      always_ff @(posedge clk)
        if (step) begin
          ones[SIX+:THREE] <= a ^ b ^ c;
          twos[SIX+:THREE] <= a & b | (a | b) & c;
        end
    end else begin : wires
      assign ones[SIX+:THREE] = a ^ b ^ c;
      assign twos[SIX+:THREE] = a & b | (a | b) & c;
    end
  end else if (SIXES == 0) begin : no_twos
    assign twos = '0;
  end

  if (OVER > 0 && REGISTERED) begin : held_over
    always_ff @(posedge clk) if (step) ones[SIX+THREE+:OVER] <= padded[6*SIX+3*THREE+:OVER];
  end else if (OVER > 0) begin : left_over
    assign ones[SIX+THREE+:OVER] = padded[6*SIX+3*THREE+:OVER];
  end
endmodule
