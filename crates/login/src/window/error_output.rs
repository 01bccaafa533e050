//! What a browser's error output says about why it cannot show a login window.

/// Chromium prints one of these, ignores the pipe, and keeps running.
const DEBUGGING_REFUSALS: [&str; 2] = [
    "remote debugging is disallowed",
    // A policy has forced the default profile on the browser.
    "remote debugging requires a non-default data directory",
];
/// Source files of Chromium that log errors in a healthy browser too, or after it has died.
const NOISY_SOURCES: [&str; 5] =
    ["dbus/", "bus.cc", "object_proxy.cc", "crashpad", "zygote_linux.cc"];

pub fn refuses_debugging(output: &str) -> bool {
    DEBUGGING_REFUSALS.iter().any(|refusal| output.contains(refusal))
}

/// The likeliest reason why the browser stopped: its first fatal message, or else its first error,
/// or else the last line that is not from its log, such as a wrapper script's.
pub fn cause_of_exit(output: &str) -> Option<&str> {
    let lines = || output.lines().map(str::trim).filter(|line| !line.is_empty());
    let first_at = |level: &str| {
        let mut entries = lines().filter_map(log_entry);
        let is_noise = |header: &str| NOISY_SOURCES.iter().any(|source| header.contains(source));
        let (_, message) =
            entries.find(|(header, _)| header.contains(level) && !is_noise(header))?;
        Some(message)
    };
    first_at(":FATAL:")
        .or_else(|| first_at(":ERROR:"))
        .or_else(|| lines().rfind(|line| log_entry(line).is_none()))
}

/// Splits `[PID:TID:TIME:LEVEL:FILE] MESSAGE` into its header and its message.
fn log_entry(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix('[')?.split_once("] ").filter(|(header, _)| header.contains(".cc"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_found_between_unrelated_lines() {
        let before = "wrapper: a warning\n[7:8:0102/1.2:ERROR:dbus/bus.cc:405] No bus\n";
        let after = "[9:9:0100/0.8:ERROR:content/zygote/zygote_linux.cc:662] write: Broken pipe\n";
        let error = "[7:7:0102/1.3:ERROR:ozone_platform_x11.cc(245)] Missing X server or $DISPLAY\n\
            [7:7:0102/1.3:ERROR:ui/aura/env.cc:257] The platform failed to initialize.\n";
        let fatal = format!("{error}[7:7:0102/1.4:FATAL:sandbox.cc:1] No usable sandbox\n");
        for (middle, cause) in [
            (error, "Missing X server or $DISPLAY"),
            (&fatal, "No usable sandbox"),
            ("libnss3.so: cannot open\n", "libnss3.so: cannot open"),
        ] {
            assert_eq!(cause_of_exit(&format!("{before}{middle}{after}")), Some(cause));
        }
        assert_eq!(cause_of_exit(after), None);
    }
}
