// The parts of reports that describe models.
#include "common/model_report.h"

#include "base/numbers.h"

#include <string.h>

double bits_per_weight(uint64_t bytes, uint64_t weights) { return weights ? 8.0 * (double)bytes / (double)weights : 0; }

double model_bits(const Model *model) { return bits_per_weight(model_tensor_bytes(model), model_weights(model)); }

int name_column_width(const Model *model) {
    uint64_t width = strlen("tensor");
    for (size_t i = 0; i < model->tensors.count; i++)
        width = max_u64(width, strlen(model->tensors.items[i].name));
    return (int)min_u64(width, 64);
}

void print_padded(const char *text, int width) {
    const int padding = width - print_escaped(stdout, text, strlen(text));
    printf("%*s", padding > 0 ? padding : 0, "");
}

void print_difference(const Difference *difference) {
    printf("%9.3e  %7.3f%%  %9.3e\n", difference_rms(difference), 100 * difference_relative(difference),
           difference->largest_error);
}

void json_add_tensor(cJSON *object, const ModelTensor *tensor) {
    json_add_text(object, "name", tensor->name);
    cJSON *shape = cJSON_AddArrayToObject(object, "shape");
    for (uint32_t axis = 0; axis < tensor->data->shape.rank; axis++)
        cJSON_AddItemToArray(shape, json_unsigned(tensor->data->shape.sizes[axis]));
    json_add_text(object, "type", type_name(tensor->data->type));
    json_add_unsigned(object, "bytes", tensor_bytes(tensor->data));
}

void json_add_difference(cJSON *object, const Difference *difference) {
    cJSON *error = cJSON_AddObjectToObject(object, "error");
    cJSON_AddNumberToObject(error, "rms", difference_rms(difference));
    cJSON_AddNumberToObject(error, "relative", difference_relative(difference));
    cJSON_AddNumberToObject(error, "largest", difference->largest_error);
}
