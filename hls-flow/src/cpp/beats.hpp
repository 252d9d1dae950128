#ifndef NF_BEAT
#define NF_BEAT
// One beat of a stream. Its first cell is in the lowest bits.
template <int Bits> struct nf_beat {
  ap_uint<Bits> bits = 0;
  uint64_t get(int low, int width) const { return bits.range(low + width - 1, low).to_uint64(); }
  void set(int low, int width, uint64_t cell) { bits.range(low + width - 1, low) = cell; }
  void read(hls::stream<ap_uint<Bits>> &stream) { bits = stream.read(); }
  void write(hls::stream<ap_uint<Bits>> &stream) { stream.write(bits); }
};
template <typename Bits, typename Float> static inline Bits nf_bits_of(Float number) {
  union { Float number; Bits bits; } both;
  both.number = number;
  return both.bits;
}
template <typename Float, typename Bits> static inline Float nf_float_of(Bits bits) { return nf_bits_of<Float>(bits); }
#endif

#ifndef NF_VIDEO_BEAT
#define NF_VIDEO_BEAT
// The same for video: TUSER marks the first beat of a frame, and TLAST the last of each line.
template <int Bits> struct nf_video_beat : nf_beat<Bits> {
  typedef ap_axiu<Bits, 1, 0, 0> marked;
  bool is_first = true;
  int column = 0;
  // Drops what is left of a frame that had already begun.
  void await_frame(hls::stream<marked> &stream) {
    for (bool has_begun = false; !has_begun;) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount min=1 max=1
      const marked beat = stream.read();
      this->bits = beat.data;
      has_begun = beat.user;
    }
  }
  void read(hls::stream<marked> &stream) {
    if (!is_first) this->bits = stream.read().data;
    is_first = false;
  }
  void write(hls::stream<marked> &stream, int beats_in_line) {
    const bool ends_line = column == beats_in_line - 1;
    marked beat;
    beat.data = this->bits;
    beat.keep = -1;
    beat.strb = -1;
    beat.user = is_first;
    beat.last = ends_line;
    stream.write(beat);
    is_first = false;
    column = ends_line ? 0 : column + 1;
  }
};
#endif
