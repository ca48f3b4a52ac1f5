// Widens each element of a word to a signed number. A bipolar bit stands for -1 or +1.
// Cost: only wires.
module sb_decode #(
    parameter int COUNT = 2,
    parameter int BITS = 4,
    parameter bit SIGNED = 0,
    parameter bit BIPOLAR = 0,
    parameter int VALUE_BITS = BITS + 1
) (
    input  logic [COUNT*BITS-1:0] codes,
    output logic [COUNT*VALUE_BITS-1:0] values
);
  function automatic logic [VALUE_BITS-1:0] value_of(input logic [BITS-1:0] code);
    if (BIPOLAR) value_of = VALUE_BITS'($signed({!code[0], 1'b1}));
    else value_of = VALUE_BITS'($signed({SIGNED && code[BITS-1], code}));
  endfunction

  always_comb
    for (int i = 0; i < COUNT; i++)
      values[i*VALUE_BITS+:VALUE_BITS] = value_of(codes[i*BITS+:BITS]);
endmodule
