// A grey camera pipeline: a gain, a 3x3 blur, a Sobel edge and a tone curve. The borders repeat the nearest pixel.
#include <stdint.h>

#ifndef HEIGHT
#define HEIGHT 1080
#endif
#ifndef WIDTH
#define WIDTH 1920
#endif

static int clamp(int at, int size) { return at < 0 ? 0 : at >= size ? size - 1 : at; }

static const int BLUR[3][3] = {{1, 2, 1}, {2, 4, 2}, {1, 2, 1}};
static const int SOBEL[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};

void camera(const uint8_t in[HEIGHT][WIDTH], uint8_t gain, const uint8_t curve[256], uint8_t out[HEIGHT][WIDTH]) {
  uint8_t bright[HEIGHT][WIDTH], smooth[HEIGHT][WIDTH];

  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) {
      const int scaled = in[y][x] * gain >> 6;
      bright[y][x] = scaled > 255 ? 255 : scaled;
    }

  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) {
      int sum = 0;
      for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++) sum += BLUR[i][j] * bright[clamp(y + i - 1, HEIGHT)][clamp(x + j - 1, WIDTH)];
      smooth[y][x] = sum >> 4;
    }

  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) {
      int across = 0, down = 0;
      for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++) {
          const int pixel = smooth[clamp(y + i - 1, HEIGHT)][clamp(x + j - 1, WIDTH)];
          across += SOBEL[i][j] * pixel;
          down += SOBEL[j][i] * pixel;
        }
      const int edge = (across < 0 ? -across : across) + (down < 0 ? -down : down);
      out[y][x] = curve[edge > 255 ? 255 : edge];
    }
}
