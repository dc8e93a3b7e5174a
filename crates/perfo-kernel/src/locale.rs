//! How the user's locale writes numbers.
#![expect(unsafe_code, reason = "only the C library reads locales")]

use std::ffi::CStr;

/// The sign between groups of digits, which may be empty, and the decimal sign.
pub fn number_signs() -> (String, String) {
    // SAFETY: the name is a C string, and there is no base locale.
    let locale = unsafe { libc::newlocale(libc::LC_NUMERIC_MASK, c"".as_ptr(), std::ptr::null_mut()) };
    if locale.is_null() {
        return (String::new(), ".".to_owned());
    }
    // SAFETY: the locale is valid, and the C string that this gives for any item lives as long as it does.
    let item = |item| unsafe { CStr::from_ptr(libc::nl_langinfo_l(item, locale)) }.to_string_lossy().into_owned();
    let signs = (item(libc::THOUSEP), item(libc::RADIXCHAR));
    // SAFETY: nothing uses the locale after this.
    unsafe { libc::freelocale(locale) };
    signs
}
