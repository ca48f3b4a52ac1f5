// Plays the DMA to the shell: sends each file as one transfer, with no reset between them.
//   simulator STALL_PERCENT IDLE_LIMIT REPLY_FRAME_WORDS FILE REPLY_BYTES [FILE REPLY_BYTES ...]
// Each reply goes to FILE.reply. "frame CYCLE" is printed as each frame of a reply ends, and
// "fault: ..." if the shell breaks a rule of AXI-Stream or would hang a DMA.
#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>

#include "Vsb_bench.h"

namespace {

constexpr size_t WORD = sizeof(Vsb_bench::s_axis_tdata);
constexpr unsigned ALL_LANES = (1u << WORD) - 1;
constexpr int QUIET_CYCLES = 64;  // after a reply, in which nothing more may come

uint64_t stall_percent, idle_limit, frame_words, cycle;

bool stalls() {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 33) % 100 < stall_percent;
}

[[noreturn]] void fault(const char* text, size_t sent, size_t received) {
  printf("fault: %s, with %zu bytes sent and %zu received.\n", text, sent, received);
  exit(0);
}

void tick(Vsb_bench& top) {
  top.ap_clk = 1;
  top.eval();
  top.ap_clk = 0;
  cycle++;
}

std::string transfer(Vsb_bench& top, const std::string& payload, size_t reply_bytes) {
  std::string reply, waiting;  // the word that was offered and not taken
  size_t sent = 0, offered = 0;
  for (uint64_t idle = 0; sent < payload.size() || reply.size() < reply_bytes; idle++) {
    if (idle > idle_limit) fault("it stopped", sent, reply.size());
    if (!offered) {
      offered = stalls() ? 0 : std::min(WORD, payload.size() - sent);
      memset(&top.s_axis_tdata, 0xa5, WORD);
      memcpy(&top.s_axis_tdata, payload.data() + sent, offered);
      top.s_axis_tvalid = offered > 0;
      top.s_axis_tkeep = (1u << offered) - 1;
      top.s_axis_tlast = !offered || sent + offered == payload.size();
    }
    top.m_axis_tready = !stalls();
    top.eval();
    if (offered && top.s_axis_tready) sent += offered, offered = 0, idle = 0;
    const std::string word(reinterpret_cast<const char*>(&top.m_axis_tdata), WORD);
    if (!waiting.empty() && (!top.m_axis_tvalid || word != waiting))
      fault("it took back a word that it had offered", sent, reply.size());
    waiting = top.m_axis_tvalid && !top.m_axis_tready ? word : "";
    if (top.m_axis_tvalid && top.m_axis_tready) {
      reply += word, idle = 0;
      if (top.m_axis_tlast != (reply.size() == reply_bytes) || top.m_axis_tkeep != ALL_LANES)
        fault("its TLAST or TKEEP is wrong", sent, reply.size());
      if (reply.size() % (frame_words * WORD) == 0) printf("frame %" PRIu64 "\n", cycle);
    }
    tick(top);
  }
  top.s_axis_tvalid = 0;
  for (int count = 0; count < QUIET_CYCLES; count++, tick(top))
    if (top.eval(), top.m_axis_tvalid) fault("it went on after TLAST", sent, reply.size());
  return reply;
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 6 || count % 2) return fputs("Wrong arguments.\n", stderr), 2;
  const auto number = [&](int place) { return strtoull(arguments[place], nullptr, 10); };
  stall_percent = number(1), idle_limit = number(2), frame_words = number(3);
  setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);

  VerilatedContext context;
  context.randSeed(1);
  context.randReset(2);  // so that nothing can lean on registers that start at zero
  Vsb_bench top{&context};
  top.ap_clk = top.ap_rst_n = top.s_axis_tvalid = 0;
  top.eval();
  if (top.s_axis_tready || top.m_axis_tvalid) fault("it is ready or valid in reset", 0, 0);
  tick(top);
  top.ap_rst_n = 1;

  for (int place = 4; place < count; place += 2) {
    std::ifstream request(arguments[place], std::ios::binary);
    const std::string payload(std::istreambuf_iterator<char>(request), {});
    std::ofstream reply(std::string(arguments[place]) + ".reply", std::ios::binary);
    reply << transfer(top, payload, number(place + 1)) << std::flush;
    if (!request || !reply) return perror(arguments[place]), 1;
  }
  top.final();
}
