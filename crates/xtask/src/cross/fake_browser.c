/* Stands in for Chrome under Wine. It takes its pipes as Chrome does on Windows, and reports one
   open tab and the session cookie in the variable TEST_SESSION. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

int main(void) {
    const char *flag = strstr(GetCommandLineA(), "--remote-debugging-io-pipes=");
    unsigned input, output;
    if (!flag || sscanf(strchr(flag, '=') + 1, "%u,%u", &input, &output) != 2) return 2;

    char command[4096], reply[1024];
    DWORD length = 0, count;
    while (length < sizeof command && ReadFile(UlongToHandle(input), command + length, 1, &count, NULL)) {
        if (command[length++] != '\0') continue;
        length = 0;
        if (strstr(command, "Browser.close")) return 0;
        int size = snprintf(reply, sizeof reply,
            "{\"id\":%d,\"result\":{\"targetInfos\":[{\"type\":\"page\"}],\"cookies\":"
            "[{\"name\":\"R_SESS\",\"value\":\"%s\",\"domain\":\"127.0.0.1\",\"path\":\"/\"}]}}",
            atoi(strstr(command, "\"id\":") + strlen("\"id\":")), getenv("TEST_SESSION"));
        WriteFile(UlongToHandle(output), reply, size + 1, &count, NULL);
    }
    return 1;
}
