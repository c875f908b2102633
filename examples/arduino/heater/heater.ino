// A heater and a TMP36 sensor that speak Poise's line protocol (docs/links.md).
//
//   sends, 50 times a second:  temperature=21.50 heater=40.00 n=1234
//   takes:                     heater=40 beat=17
//
// If no command comes for WATCHDOG_MS, the heater goes off. So it does above CUTOUT_C.
// Neither helps if the board itself hangs: fit a thermal fuse.

const int SENSOR_PIN = A0;
const int HEATER_PIN = 3;
const float SAFE = 0;
const float CUTOUT_C = 90;
const unsigned long WATCHDOG_MS = 2000;  // make it at least three of the task's intervals
const unsigned long REPORT_MS = 20;      // make it at most a fifth of the interval

float heater = SAFE;  // per cent
unsigned long lastCommand = 0, lastReport = 0;
unsigned int count = 0;
char line[64];
size_t length = 0;
bool tooLong = false;

void setHeater(float percent) {
  heater = constrain(percent, 0, 100);
  analogWrite(HEATER_PIN, (int)(heater * 2.55f + 0.5f));
}

// Only a whole, well-formed command moves the heater or feeds the watchdog.
void obey(char *text) {
  for (char *field = strtok(text, " \r"); field; field = strtok(NULL, " \r")) {
    if (strncmp(field, "heater=", 7) != 0) continue;
    char *end;
    float value = strtod(field + 7, &end);
    if (end == field + 7 || *end != '\0' || isnan(value)) continue;
    setHeater(value);
    lastCommand = millis();
  }
}

void setup() {
  pinMode(HEATER_PIN, OUTPUT);
  setHeater(SAFE);
  Serial.begin(115200);
  Serial.println("# heater ready");
}

void loop() {
  while (Serial.available()) {
    char next = Serial.read();
    if (next == '\n') {
      line[length] = '\0';
      if (!tooLong) obey(line);
      length = 0;
      tooLong = false;
    } else if (length < sizeof line - 1) {
      line[length++] = next;
    } else {
      tooLong = true;
    }
  }

  // The TMP36 gives 0.5 V at 0 degrees and 10 mV more for each; the reference is 5 V.
  float temperature = (analogRead(SENSOR_PIN) * (5.0f / 1024) - 0.5f) * 100;
  if (millis() - lastCommand > WATCHDOG_MS || temperature > CUTOUT_C) setHeater(SAFE);

  if (millis() - lastReport >= REPORT_MS) {
    lastReport = millis();
    Serial.print("temperature=");
    Serial.print(temperature);
    Serial.print(" heater=");
    Serial.print(heater);
    Serial.print(" n=");
    Serial.println(++count);
  }
}
