//! A plugin touches most of its executable once, while it starts: 180 MiB for aws, of which 22 are needed again.

use std::{fs, io};

/// Asks the kernel to drop the process's read-only pages of its executable. It needs `CAP_SYS_NICE`.
pub fn executable_of(id: u32) -> io::Result<()> {
    let executable = fs::read_link(format!("/proc/{id}/exe"))?;
    let maps = fs::read_to_string(format!("/proc/{id}/maps"))?;
    let of_executable = maps.lines().filter(|line| line.ends_with(&*executable.to_string_lossy()));
    let ranges: Vec<_> = of_executable.filter_map(read_only_range).collect();
    #[expect(unsafe_code, reason = "no safe wrapper of process_madvise exists")]
    // SAFETY: the kernel reads `ranges.len()` entries of `ranges`, which outlives the call. Their addresses belong to
    // the other process, and paging out changes no content. The descriptor is opened and closed here alone.
    unsafe {
        let process = libc::syscall(libc::SYS_pidfd_open, id, 0);
        if process < 0 {
            return Err(io::Error::last_os_error());
        }
        let advised =
            libc::syscall(libc::SYS_process_madvise, process, ranges.as_ptr(), ranges.len(), libc::MADV_PAGEOUT, 0);
        let result = if advised < 0 { Err(io::Error::last_os_error()) } else { Ok(()) };
        libc::syscall(libc::SYS_close, process);
        result
    }
}

fn read_only_range(line: &str) -> Option<libc::iovec> {
    let (range, _) = line.split_once(" r-")?;
    let (start, end) = range.split_once('-')?;
    let (start, end) = (usize::from_str_radix(start, 16).ok()?, usize::from_str_radix(end, 16).ok()?);
    Some(libc::iovec { iov_base: std::ptr::without_provenance_mut(start), iov_len: end - start })
}
