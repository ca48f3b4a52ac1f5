/* A layer's wrapper. */
#define PE1 4
module top #(parameter integer PE = 4, parameter BITS = (PE * 3 + 7) / 8 * 8
) (
    (* X_INTERFACE_INFO = "clock" *) input ap_clk,  // no width
    input wire [BITS-1:0] in0_V_TDATA,
    output reg [15 : 0] out_V_TDATA
);
localparam DEPTH = BITS - 1;
endmodule
