/* A delegate for the tests. It takes LOGISTIC, on floats or int8, and the custom operator "npu".
 *
 * Its option "mode" can make it "wrong", "slow", "absent" or "crash". Each run appends a byte to
 * the file that "log" names. The structs repeat the layout of LiteRT's C interface, since the wheel
 * has no headers. No two of the operators that it takes may be neighbours.
 */
#include <math.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LOGISTIC = 14, DELEGATE = 51, FLOAT32 = 1, ALLOWS_DYNAMIC_TENSORS = 1 };

typedef struct { int size, data[]; } Integers;

typedef struct {
    int type;
    void *data;
    Integers *shape;
    float scale;
    int32_t zero_point;
    int allocation_type;
    size_t bytes;
    const void *allocation, *name, *delegate;
    int buffer_handle;
    bool is_stale, is_variable;
    int quantization_type;
    const void *quantization, *sparsity, *shape_signature;
} Tensor;

typedef struct {
    Integers *inputs, *outputs, *intermediates, *temporaries;
    void *user_data;
} Node;

typedef struct Context Context;
typedef struct Delegate Delegate;

typedef struct {
    void *(*init)(Context *, const char *, size_t);
    void (*free)(Context *, void *);
    int (*prepare)(Context *, Node *);
    int (*invoke)(Context *, Node *);
    void *profiling_string;
    int32_t builtin_code;
    const char *custom_name;
    int version;
    void *unused[4];
} Registration;

struct Context {
    size_t tensor_count;
    int (*get_plan)(Context *, Integers **);
    Tensor *tensors;
    void *private;
    int (*resize)(Context *, Tensor *, Integers *);
    void *report_error, *add_tensors;
    int (*get_node)(Context *, int, Node **, Registration **);
    int (*replace)(Context *, Registration, const Integers *, Delegate *);
};

struct Delegate {
    void *data;
    int (*prepare)(Context *, Delegate *);
    void *buffer_functions[3];
    int64_t flags;
    void *unused[4];
    char mode[16], log[4096];
    bool is_destroyed;
};

typedef struct {
    Delegate *delegate;
    Integers *nodes;
} PartParameters;

typedef struct {
    Delegate *delegate;
    int count;
    struct { int x, y; bool is_logistic; } steps[];
} Part;

static Integers *copy_of(const Integers *original) {
    size_t bytes = sizeof(int) * (1 + original->size);
    return memcpy(malloc(bytes), original, bytes);
}

/* The nodes can be read only now, so their tensors are noted. */
static void *start_part(Context *context, const char *parameters, size_t length) {
    const PartParameters *given = (const PartParameters *)parameters;
    Part *part = malloc(sizeof *part + given->nodes->size * sizeof *part->steps);
    part->delegate = given->delegate;
    part->count = given->nodes->size;
    for (int n = 0; n < part->count; n++) {
        Node *node;
        Registration *found;
        context->get_node(context, given->nodes->data[n], &node, &found);
        part->steps[n].x = node->inputs->data[0];
        part->steps[n].y = node->outputs->data[0];
        part->steps[n].is_logistic = found->builtin_code == LOGISTIC;
    }
    return part;
}

static void free_part(Context *context, void *part) {
    if (((Part *)part)->delegate->is_destroyed) abort();
    free(part);
}

static int prepare_part(Context *context, Node *node) {
    Part *part = node->user_data;
    for (int n = 0; n < part->count; n++) {
        Tensor *x = &context->tensors[part->steps[n].x], *y = &context->tensors[part->steps[n].y];
        if (context->resize(context, y, copy_of(x->shape))) return 1;
    }
    return 0;
}

static int run_part(Context *context, Node *node) {
    Part *part = node->user_data;
    FILE *log = fopen(part->delegate->log, "a");
    if (log) {
        fputc('.', log);
        fclose(log);
    }
    if (!strcmp(part->delegate->mode, "crash")) raise(SIGSEGV);
    clock_t end = clock() + CLOCKS_PER_SEC / 50 * !strcmp(part->delegate->mode, "slow");
    while (clock() < end) continue;
    double error = strcmp(part->delegate->mode, "wrong") ? 0 : 0.1;
    for (int n = 0; n < part->count; n++) {
        Tensor *x = &context->tensors[part->steps[n].x], *y = &context->tensors[part->steps[n].y];
        bool is_float = x->type == FLOAT32;
        for (size_t i = 0; i < x->bytes / (is_float ? 4 : 1); i++) {
            double real = is_float ? ((float *)x->data)[i]
                                   : (((int8_t *)x->data)[i] - x->zero_point) * x->scale;
            real = (part->steps[n].is_logistic ? 1 / (1 + exp(-real)) : -real) + error;
            if (is_float) ((float *)y->data)[i] = real;
            else ((int8_t *)y->data)[i] = fmin(round(real / y->scale) + y->zero_point, 127);
        }
    }
    return 0;
}

static int claim(Context *context, Delegate *delegate) {
    Integers *plan;
    if (context->get_plan(context, &plan)) return 1;
    Integers *taken = copy_of(plan);
    taken->size = 0;
    for (int n = 0; n < plan->size; n++) {
        Node *node;
        Registration *found;
        context->get_node(context, plan->data[n], &node, &found);
        bool is_ours = found->custom_name && !strcmp(found->custom_name, "npu");
        if (is_ours || found->builtin_code == LOGISTIC) taken->data[taken->size++] = plan->data[n];
    }
    Registration kernel = {start_part, free_part, prepare_part, run_part, NULL, DELEGATE, "test", 1};
    int status = context->replace(context, kernel, taken, delegate);
    free(taken);
    return status;
}

Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                        void (*report)(const char *)) {
    Delegate *delegate = calloc(1, sizeof *delegate);
    delegate->prepare = claim;
    delegate->flags = ALLOWS_DYNAMIC_TENSORS;
    for (size_t n = 0; n < count; n++) {
        if (!strcmp(keys[n], "mode")) snprintf(delegate->mode, sizeof delegate->mode, "%s", values[n]);
        if (!strcmp(keys[n], "log")) snprintf(delegate->log, sizeof delegate->log, "%s", values[n]);
    }
    if (strcmp(delegate->mode, "absent")) return delegate;
    report("no device is plugged in");
    free(delegate);
    return NULL;
}

/* The memory is kept, so that a use after this call is noticed. */
void tflite_plugin_destroy_delegate(Delegate *delegate) {
    if (delegate) delegate->is_destroyed = true;
}
