/* Stands in for Chrome under Wine. It takes its pipes and locks its profile as Chrome does on
   Windows, and reports one open tab and the session cookie in the variable TEST_SESSION. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

int main(int argc, char **argv) {
    const char *profile_flag = "--user-data-dir=";
    for (int i = 1; i < argc; i++) {
        if (strncmp(argv[i], profile_flag, strlen(profile_flag)) != 0) continue;
        char path[4096];
        snprintf(path, sizeof path, "%s\\lockfile", argv[i] + strlen(profile_flag));
        CreateFileA(path, GENERIC_WRITE, FILE_SHARE_READ, NULL, CREATE_ALWAYS,
            FILE_FLAG_DELETE_ON_CLOSE, NULL);
    }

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
