/*
 * SLEEF's scalar functions, for the includer's `scalar`, SLEEF_FUSED and SLEEF_GENERIC. The fused ones give the bits
 * of the vector ones. They are declared here because sleef.h hides them from code compiled without FMA.
 */
#ifndef TGI_MATH_SLEEF_SCALAR_H
#define TGI_MATH_SLEEF_SCALAR_H

#if defined(__FMA__) || defined(__aarch64__)
#define TRANSCENDENTAL(name, ...) SLEEF_FUSED(name)(__VA_ARGS__)
#elif defined(__x86_64__)
#define TRANSCENDENTAL(name, ...) (__builtin_cpu_supports("fma") ? SLEEF_FUSED(name) : SLEEF_GENERIC(name))(__VA_ARGS__)
#else
#define TRANSCENDENTAL(name, ...) SLEEF_GENERIC(name)(__VA_ARGS__)
#endif

#define DECLARE_SLEEF(name, ...)                                                                                       \
    __attribute__((const)) scalar SLEEF_FUSED(name)(__VA_ARGS__);                                                      \
    __attribute__((const)) scalar SLEEF_GENERIC(name)(__VA_ARGS__)

DECLARE_SLEEF(exp, scalar x);
DECLARE_SLEEF(log, scalar x);
DECLARE_SLEEF(log1p, scalar x);
DECLARE_SLEEF(sin, scalar x);
DECLARE_SLEEF(cos, scalar x);
DECLARE_SLEEF(tanh, scalar x);
DECLARE_SLEEF(pow, scalar x, scalar y);

#endif
