#include "base/number.h"

#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>

Digits digits_printf(const char *format, ...) {
    Digits digits;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(digits.text, sizeof digits.text, format, arguments);
    va_end(arguments);
    return digits;
}

Digits number_grouped(int64_t number) {
    char backwards[32];
    int length = 0;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do {
        if (length % 4 == 3)
            backwards[length++] = ',';
        backwards[length++] = (char)('0' + rest % 10);
    } while (rest /= 10);
    if (number < 0)
        backwards[length++] = '-';
    Digits digits = {0};
    for (int i = 0; i < length; i++)
        digits.text[i] = backwards[length - 1 - i];
    return digits;
}

Digits number_counted(int64_t number, const char *noun) {
    return digits_printf("%s %s%s", number_grouped(number).text, noun, number == 1 ? "" : "s");
}

/* Three digits, and the first unit that keeps the number under a thousand. */
static Digits with_unit(double number, double base, const char *const *units) {
    int unit = 0;
    for (; number >= 999.5 && units[unit + 1]; unit++)
        number /= base;
    int decimals = 0;
    if (unit && number < 99.95)
        decimals = number < 9.995 ? 2 : 1;
    return digits_printf("%.*f%s", decimals, number, units[unit]);
}

Digits number_scaled(double number) {
    return with_unit(number, 1000, (const char *[]){"", " K", " M", " B", " T", NULL});
}

Digits number_metric(double number) {
    return with_unit(number, 1000, (const char *[]){"", " K", " M", " G", " T", " P", " E", NULL});
}

Digits number_bytes(int64_t bytes) {
    return with_unit((double)bytes, 1024,
                     (const char *[]){" B", " KiB", " MiB", " GiB", " TiB", " PiB", NULL});
}

Digits number_percent(double fraction) {
    if (fraction > 0 && fraction < 0.001)
        return digits_printf("<0.1%%");
    if (fraction > 0.999 && fraction < 1)
        return digits_printf(">99.9%%");
    int decimals = fraction > 0 && fraction < 1 ? 1 : 0;
    return digits_printf("%.*f%%", decimals, 100 * fraction);
}

Digits number_rounded(double number, int digits) {
    return digits_printf("%.*g", digits, isnan(number) ? NAN : number);
}

Digits number_shortest(double number, bool single) {
    if (number == floor(number) && fabs(number) < (single ? 1e7 : 0x1p53))
        return digits_printf("%.0f", number);
    for (int count = 1;; count++) {
        /* Without an exponent, an integer that has been rounded would pass for exact. */
        Digits digits = fabs(number) >= 0x1p53 ? digits_printf("%.*e", count - 1, number)
                                               : number_rounded(number, count);
        double again = single ? strtof(digits.text, NULL) : strtod(digits.text, NULL);
        if (again == number || count == 17)
            return digits;
    }
}

bool number_parse_bytes(const char *text, int64_t *bytes) {
    static const char prefixes[] = "KMGTP";
    char *unit;
    double size = strtod(text, &unit);
    if (unit == text)
        return false;
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        size *= pow(strcasecmp(++unit, "B") == 0 ? 1000 : 1024, (double)(prefix - prefixes + 1));
        unit += *unit == 'i' || *unit == 'I';
    }
    if (!(size >= 0 && size < 9e18) || (*unit && strcasecmp(unit, "B") != 0))
        return false;
    *bytes = (int64_t)size;
    return true;
}
