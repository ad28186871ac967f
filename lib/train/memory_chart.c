/* An SVG bar chart: a pair of bars for each batch size. A bar is the measured peak, and the line
 * across it is the plan. */
#include <math.h>

#include "base/numbers.h"
#include "base/units.h"
#include "train/memory_bench.h"

enum { WIDTH = 760, HEIGHT = 380, LEFT = 84, RIGHT = 740, TOP = 96, BOTTOM = 330, GRID_LINES = 5 };

static const char *const colours[] = {"#e69f00", "#0072b2"}; /* apart for colour-blind readers */

static void print_escaped(const char *text, FILE *out) {
    for (; *text != '\0'; text++) {
        if (*text == '<' || *text == '>' || *text == '&') {
            fprintf(out, "&#%d;", *text);
        } else {
            fputc(*text, out);
        }
    }
}

static void print_heading(const ft_memory_bench *bench, FILE *out) {
    fputs("<text x='20' y='26' font-size='15' font-weight='bold'>Peak memory: ", out);
    print_escaped(bench->model.text, out);
    fputs("</text>\n<text x='20' y='46' fill='#555'>", out);
    print_escaped(bench->device.text, out);
    fprintf(out, "; rows of %d + %d tokens</text>\n", bench->source_length, bench->target_length);
    for (int on = 0; on < 2; on++) {
        fprintf(out,
                "<rect x='%d' y='60' width='12' height='12' fill='%s'/>"
                "<text x='%d' y='70'>measured, checkpointing %s</text>\n",
                LEFT + 210 * on, colours[on], LEFT + 210 * on + 18, on ? "on" : "off");
    }
    fprintf(out, "<path d='M%d 66h14' stroke='#000' stroke-width='2'/>", LEFT + 420);
    fprintf(out, "<text x='%d' y='70'>planned</text>\n", LEFT + 440);
}

/* Draws the grid, and returns the height of one byte. */
static double print_grid(const ft_memory_bench *bench, FILE *out) {
    size_t highest = 0;
    for (int i = 0; i < bench->count; i++) {
        highest = ft_max_size(highest, bench->trials[i].planned_bytes);
        highest = ft_max_size(highest, bench->trials[i].peak_bytes);
    }
    size_t step = FT_MIB;
    while (step * GRID_LINES < highest) {
        step *= 2;
    }
    const double scale = (BOTTOM - TOP) / (double)highest;
    for (size_t bytes = 0; bytes <= highest; bytes += step) {
        const double y = BOTTOM - (double)bytes * scale;
        fprintf(out,
                "<path d='M%d %.1fH%d' stroke='#ddd'/>"
                "<text x='%d' y='%.1f' text-anchor='end'>%s</text>\n",
                LEFT, y, RIGHT, LEFT - 8, y + 4, bytes > 0 ? ft_bytes_label(bytes).text : "0");
    }
    return scale;
}

static void print_bar(const ft_memory_trial *trial, double x, double width, double scale,
                      FILE *out) {
    const size_t bytes = trial->fits ? trial->peak_bytes : trial->planned_bytes;
    const double height = (double)bytes * scale;
    const double planned_y = BOTTOM - (double)trial->planned_bytes * scale;
    fprintf(out, "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s' opacity='%s'/>", x,
            BOTTOM - height, width, height, colours[trial->checkpointing],
            trial->fits ? "1" : "0.2");
    fprintf(out, "<path d='M%.1f %.1fh%.1f' stroke='#000' stroke-width='2'/>", x, planned_y, width);
    fprintf(out, "<text x='%.1f' y='%.1f' text-anchor='middle' font-size='10'>%s</text>\n",
            x + width / 2, fmin(planned_y, BOTTOM - height) - 5,
            trial->fits ? ft_bytes_label(bytes).text : "too big");
}

void ft_print_memory_chart(const ft_memory_bench *bench, FILE *out) {
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='12'>\n"
            "<rect width='100%%' height='100%%' fill='#fff'/>\n",
            WIDTH, HEIGHT, WIDTH, HEIGHT);
    print_heading(bench, out);
    const double scale = print_grid(bench, out);
    const double slot = (RIGHT - LEFT) / (double)bench->count; /* two to a batch size */
    const double width = fmin(0.8 * slot, 56);
    for (int i = 0; i < bench->count; i += 2) {
        const double middle = LEFT + (i + 1) * slot;
        print_bar(&bench->trials[i], middle - width - 1, width, scale, out);
        print_bar(&bench->trials[i + 1], middle + 1, width, scale, out);
        fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>%d</text>\n", middle, BOTTOM + 18,
                bench->trials[i].batch_size);
    }
    fprintf(out, "<text x='%d' y='%d' text-anchor='middle'>batch size</text>\n</svg>\n",
            (LEFT + RIGHT) / 2, BOTTOM + 38);
}
