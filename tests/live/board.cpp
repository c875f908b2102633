// Just enough of Arduino to run the example sketch, with its serial port on stdin and stdout.
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { A0, OUTPUT };
#define constrain(x, low, high) ((x) < (low) ? (low) : (x) > (high) ? (high) : (x))

unsigned long millis() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
void pinMode(int, int) {}
int analogRead(int) { return 160; }
void analogWrite(int, int) {}

struct {
  void begin(long) { setvbuf(stdout, NULL, _IOLBF, 0); }
  bool available() {
    pollfd input = {0, POLLIN, 0};
    return poll(&input, 1, 2) > 0;
  }
  char read() {
    char next;
    if (::read(0, &next, 1) != 1) exit(0);
    return next;
  }
  void print(const char *text) { printf("%s", text); }
  void print(float value) { printf("%.2f", value); }
  void println(const char *text) { printf("%s\r\n", text); }
  void println(unsigned int value) { printf("%u\r\n", value); }
} Serial;

#include "../../examples/arduino/heater/heater.ino"

int main() {
  setup();
  for (;;) loop();
}
